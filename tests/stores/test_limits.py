"""Through the public calls: every store keeps, and refuses, the same."""

import asyncio

import pytest

from tests.stores.helpers import AWKWARD_TEXTS
from tickwork import Run, Scheduler, after

MEGABYTE = 1024 * 1024


@pytest.fixture
def received():
    return asyncio.Queue()


@pytest.fixture
async def scheduler(location, received):
    scheduler = Scheduler(location)

    @scheduler.task(name="echo")
    async def echo(run: Run, value=None):
        received.put_nowait((run.name, value))

    async with scheduler:
        yield scheduler


async def test_names_tags_and_arguments_come_back_as_given(scheduler, received):
    given = {text: {text: [text, "\x00\ud800", 2**70, 0.1, None]} for text in AWKWARD_TEXTS}
    given["n" * 500] = "x" * (MEGABYTE - 20)
    for name, value in given.items():
        await scheduler.add("echo", after(0), name=name, kwargs={"value": value}, tags=[name[:100]])
    assert dict([await received.get() for _ in given]) == given
    for name in given:
        assert [job.name for job in await scheduler.jobs(tag=name[:100])] == [name]


async def test_what_is_past_a_limit_is_refused_and_stores_nothing(scheduler):
    for arguments, message in [
        ({"name": "n" * 501}, "limit, 500"),
        ({"name": "a\x00b"}, "printable"),
        ({"name": "a\ud800"}, "printable"),
        ({"tags": ["t" * 101]}, "limit, 100"),
        ({"tags": ["a\x00"]}, "printable"),
        ({"tags": map(str, range(101))}, "limit, 100"),
        ({"kwargs": {"value": "x" * MEGABYTE}}, "limit is 1,048,576"),
        ({"kwargs": {"value": float("nan")}}, "must be JSON"),
    ]:
        with pytest.raises(ValueError, match=message):
            await scheduler.add("echo", after(0), **arguments)
    assert await scheduler.jobs() == []


async def test_a_long_error_is_cut_and_a_long_checkpoint_is_refused(scheduler, caplog):
    caplog.set_level("CRITICAL", "tickwork")  # pytest-xdist cannot send a log with a surrogate

    async def shouts():
        raise RuntimeError(f"first \x00 \ud800 {'x' * MEGABYTE} last")

    async def hoards(run: Run):
        run.checkpoint("x" * MEGABYTE)

    jobs = [scheduler.declare(job, after("1h"), name=job.__name__) for job in (shouts, hoards)]
    shout, hoard = [(await job.run_now()).error for job in jobs]
    assert len(shout) < 16_100
    assert all(part in shout for part in (r"first \x00 \ud800", "characters cut", "x last"))
    assert "the limit is 1,048,576" in hoard
