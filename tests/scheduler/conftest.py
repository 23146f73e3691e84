"""The behaviour suite: the production scheduler, in virtual time, on every store."""

import pytest

from tests.scheduler.probes import START
from tickwork import Scheduler
from tickwork.testing import virtual_time


@pytest.fixture
async def clock():
    async with virtual_time(start=START, hang_after="30s") as clock:
        yield clock


@pytest.fixture
def scheduler(location, clock):
    return Scheduler(location)
