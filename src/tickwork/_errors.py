"""Every error of tickwork's own. Bad values raise ValueError or TypeError instead."""


class TickworkError(Exception):
    """The base of all tickwork's errors."""


class WheelClosed(TickworkError):
    """The timer wheel was closed before or during this use."""


class WrongLoop(TickworkError, RuntimeError):
    """An object was used from a thread or event loop that it does not belong to."""


class VirtualTimeError(TickworkError):
    """Virtual time cannot drive this loop, or the test would hang."""


class DuplicateJob(TickworkError):
    """A job or task of this name exists."""


class UnknownJob(TickworkError, LookupError):
    """No job has this name."""


class JobError(TickworkError):
    """The job cannot do what was asked: nobody can run it, or its run will not end."""


class DependencyError(TickworkError):
    """A dependency is missing or circular, or its annotation cannot be read."""


class StoreError(TickworkError):
    """The store cannot be used: it is damaged, foreign, too new, or refuses this user."""


class StoreUnavailable(StoreError):
    """The store is down, locked or full. The same call may succeed later."""
