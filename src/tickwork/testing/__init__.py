"""Virtual time, for tests: hours of schedules in milliseconds, on the production code."""

from tickwork._errors import VirtualTimeError
from tickwork.testing._clock import VirtualClock, virtual_time

__all__ = ["VirtualClock", "VirtualTimeError", "virtual_time"]
