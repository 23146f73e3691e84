import asyncio
import subprocess
import sys

import pytest

from tickwork import JobError, Scheduler, connect, every
from tickwork.otel import instrument


def ticking():
    scheduler = Scheduler()
    scheduler.declare(lambda: None, every("1s"), name="tick")
    return scheduler


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


async def test_it_lasts_over_restarts_and_leaves_no_task(sdk, clock):
    scheduler, before = sdk.watch(ticking()), asyncio.all_tasks()
    for _ in range(2):
        async with scheduler:
            await clock.advance("1s")
    assert sdk.values("tickwork.runs") == {"tick ok": 2}
    assert asyncio.all_tasks() == before


async def test_a_second_call_replaces_the_first(sdk, other_sdk, clock):
    async with sdk.watch(other_sdk.watch(ticking())):
        await clock.advance("1s")
        assert other_sdk.values("tickwork.healthy") == {}
    assert (len(sdk.spans()), len(other_sdk.spans())) == (1, 0)


async def test_a_copy_for_a_test_reports_nothing(sdk, clock):
    async with sdk.watch(ticking()).copy() as copy:
        await clock.advance("1s")
        assert await copy.history()
    assert not sdk.spans() and not sdk.values("tickwork.runs")


async def test_bad_calls_are_refused(sdk, tmp_path):
    with pytest.raises(TypeError, match="needs a Scheduler"):
        instrument(connect(tmp_path / "jobs.db"))
    with pytest.raises(TypeError, match=r"tracer_provider .* must be an OpenTelemetry TracerProv"):
        instrument(Scheduler(), tracer_provider=sdk.meters)
    with pytest.raises(ValueError, match="overdue_after"):
        instrument(Scheduler(), overdue_after="soon")
    async with Scheduler() as scheduler:
        with pytest.raises(JobError, match="before it starts"):
            instrument(scheduler)


def test_without_the_extra_the_error_says_what_to_install():
    code = "import sys; sys.modules['opentelemetry'] = None; import tickwork.otel"
    assert "tickwork[otel]" in python("-c", code).stderr.splitlines()[-1]


APPLICATION = """
import os, signal
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from tickwork import Scheduler, every
from tickwork.otel import instrument

scheduler, reader = Scheduler(), InMemoryMetricReader()
instrument(scheduler)
trace.set_tracer_provider(TracerProvider())
metrics.set_meter_provider(MeterProvider([reader]))

@scheduler.job(every("50ms"))
def tick():
    print("span", trace.get_current_span().name)
    for metric in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics:
        print(metric.name)
        if metric.name == "tickwork.healthy":
            os.kill(os.getpid(), signal.SIGTERM)
"""


@pytest.mark.parametrize("options", [(), ("--store", "other.db")])
def test_tickwork_run_reports_to_global_providers_that_are_set_later(tmp_path, options):
    (tmp_path / "app.py").write_text(APPLICATION)
    result = python("-m", "tickwork", "run", "app.py", "--for", "10s", *options, cwd=tmp_path)
    lines = set(result.stdout.splitlines())
    assert {"span tick", "tickwork.run.lateness", "tickwork.healthy"} <= lines, result.stderr
