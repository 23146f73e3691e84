from datetime import date, time

import pytest
from reports import Mailer, scheduler, subscribe

import tickwork

pytestmark = [pytest.mark.asyncio, pytest.mark.virtual_time(start="2027-03-11T00:00:00Z")]


class Outbox(list):
    async def send(self, customer, day, idempotency_key):
        self.append((customer, day, f"{tickwork.now():%a %H:%M} UTC"))


@pytest.fixture
def outbox():
    return Outbox()


@pytest.fixture
def jobs(outbox, tmp_path):
    copy = scheduler.copy(tmp_path / "reports.db")
    with copy.override(Mailer, outbox):
        yield copy


async def test_each_report_keeps_its_local_hour_when_clocks_change(jobs, outbox, clock):
    async with jobs:
        await subscribe(jobs, "acme", time(8, 30), "America/New_York")
        await subscribe(jobs, "kiwi", time(8, 30), "Pacific/Auckland")
        await clock.advance_to("2027-03-15T13:00:00Z")  # New York's went forward on the 14th
    assert outbox == [
        ("acme", date(2027, 3, 11), "Thu 13:30 UTC"),
        ("kiwi", date(2027, 3, 12), "Thu 19:30 UTC"),
        ("acme", date(2027, 3, 12), "Fri 13:30 UTC"),
        ("kiwi", date(2027, 3, 15), "Sun 19:30 UTC"),
        ("acme", date(2027, 3, 15), "Mon 12:30 UTC"),
    ]


async def test_a_customer_moves(jobs, outbox, clock):
    async with jobs:
        await subscribe(jobs, "acme", time(9), "America/New_York")
        await subscribe(jobs, "acme", time(9), "Europe/Oslo")
        await clock.advance("1d")
    assert outbox == [("acme", date(2027, 3, 11), "Thu 08:00 UTC")]


async def test_downtime_loses_no_report(jobs, outbox, clock):
    await subscribe(jobs, "acme", time(9), "Europe/Oslo")
    await clock.advance("3d")
    async with jobs:
        await clock.advance("1m")
    assert [day for _, day, _ in outbox] == [date(2027, 3, 11), date(2027, 3, 12)]
