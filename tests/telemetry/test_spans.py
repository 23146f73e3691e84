import asyncio
import threading

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.trace import StatusCode

from tickwork import Run, Scheduler, after, every


@pytest.mark.virtual_time(start="2027-01-01T00:00:00Z")
async def test_each_attempt_has_a_span(sdk, clock):
    scheduler = sdk.watch(Scheduler())

    @scheduler.task(name="send", retry=2)
    async def send(run: Run):
        if run.attempt == 1:
            raise ConnectionError("no route: to host")

    async with scheduler:
        job = await scheduler.add(send, after("5s"), name="send-42")
        await clock.advance("1m")
        key = (await job.history())[0].key

    failed, succeeded = sdk.spans("send")
    assert dict(succeeded.attributes) == {
        "tickwork.task": "send",
        "tickwork.job": "send-42",
        "tickwork.key": key,
        "tickwork.attempt": 2,
        "tickwork.scheduled_for": "2027-01-01T00:00:05Z",
        "tickwork.outcome": "ok",
    }
    assert succeeded.status.is_ok and not succeeded.events
    assert failed.attributes["tickwork.key"] == key
    assert failed.attributes["error.type"] == "ConnectionError"
    assert failed.status.status_code is StatusCode.ERROR
    (event,) = failed.events
    assert event.attributes["exception.message"] == "no route: to host"
    assert "raise ConnectionError" in event.attributes["exception.stacktrace"]


async def test_a_span_is_a_root_and_the_parent_of_what_the_job_does(sdk, clock):
    scheduler, baggages = sdk.watch(Scheduler()), []

    def query():
        baggages.append(baggage.get_all())
        sdk.tracer.start_span("query").end()

    async def on_the_loop():
        await asyncio.sleep(1)
        query()

    async def in_a_subtask():
        await asyncio.gather(on_the_loop())

    for name, function in {"loop": on_the_loop, "subtask": in_a_subtask, "thread": query}.items():
        scheduler.declare(function, after("1s"), name=name)
    token = context.attach(baggage.set_baggage("user", "7"))
    with sdk.tracer.start_as_current_span("startup") as startup:
        async with scheduler:
            await clock.advance("5s")
            assert trace.get_current_span() is startup
    context.detach(token)

    runs = [span for span in sdk.spans() if "tickwork.job" in span.attributes]
    assert [span.parent for span in runs] == [None] * 3
    assert len({span.context.trace_id for span in runs}) == 3
    parents = {span.parent.span_id for span in sdk.spans("query")}
    assert parents == {span.context.span_id for span in runs}
    assert baggages == [{}] * 3


async def test_a_dependency_is_opened_and_closed_in_the_span(sdk, clock):
    scheduler = sdk.watch(Scheduler())

    @scheduler.provide
    def connection() -> bytes:
        yield b""
        sdk.tracer.start_span("commit").end()
        raise OSError("the commit failed")

    @scheduler.job(after("1s"), name="job")
    def job(given: bytes):
        pass

    async with scheduler:
        await clock.advance("1s")
    commit, run = sdk.spans()
    assert commit.parent.span_id == run.context.span_id
    assert run.status.description == "OSError: the commit failed"


@pytest.mark.parametrize(
    ("options", "outcome", "kind"),
    [
        ({"timeout": "5s"}, "timeout", "TimeoutError"),
        ({"stall_timeout": "5s"}, "stalled", "Stalled"),
    ],
)
async def test_a_hang_shows_its_line(sdk, clock, options, outcome, kind):
    scheduler = sdk.watch(Scheduler())

    @scheduler.job(after("1s"), **options)
    async def hang():
        await asyncio.Event().wait()

    async with scheduler:
        await clock.advance("10s")
    (span,) = sdk.spans()
    assert span.attributes["tickwork.outcome"] == outcome
    assert span.attributes["error.type"].endswith(kind)
    assert "await asyncio.Event().wait()" in span.events[0].attributes["exception.stacktrace"]


async def test_runs_that_end_during_shutdown_are_reported(sdk, clock):
    scheduler = sdk.watch(Scheduler(shutdown_grace="15s"))

    def sleeper(seconds):
        return lambda: asyncio.sleep(seconds)

    scheduler.declare(sleeper(10), after("1s"), name="short")
    scheduler.declare(sleeper(60), after("1s"), name="long")
    async with scheduler:
        await clock.advance("2s")
    assert [span.status.is_ok for span in sdk.spans()] == [True, True]
    assert sdk.values("tickwork.runs") == {"short ok": 1, "long cancelled": 1}


async def test_an_abandoned_run_ends_its_span_once_and_not_as_a_success(sdk):
    scheduler = sdk.watch(Scheduler(shutdown_grace=0))
    started, release = threading.Event(), threading.Event()

    @scheduler.job(every("1h", start=0), name="stuck", cancel_grace="10ms")
    def stuck():
        started.set()
        release.wait()

    try:
        async with scheduler:
            await asyncio.to_thread(started.wait)
    finally:
        release.set()
    assert [span.attributes["tickwork.outcome"] for span in sdk.spans()] == ["cancelled"]
    assert sdk.values("tickwork.runs") == {"stuck cancelled": 1}


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
async def test_a_broken_processor_harms_no_job(sdk, clock, caplog, hook):
    def broken(*arguments, **options):
        raise RuntimeError("the processor's own fault")

    sdk.tracers.add_span_processor(type("Broken", (SpanProcessor,), {hook: broken})())
    scheduler = sdk.watch(Scheduler())
    job = scheduler.declare(lambda: None, every("1s"), name="job")
    async with scheduler:
        await clock.advance("2s")
        assert [run.outcome for run in await job.history()] == ["ok", "ok"]
    assert "the processor's own fault" in caplog.text
