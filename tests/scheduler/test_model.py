"""Random controls, failures, restarts and time, against a model that steps second by second."""

import asyncio
import random

import pytest

from tests.scheduler.probes import declare, moment, seconds
from tickwork import Retry, Run, Scheduler, every

# Controls fall on whole seconds, occurrences on .25, and runs end on other quarters or hundredths.
START_DELAY = 0.25


class Model:
    """One fixed-rate job with missed="once", whose runs take whole seconds and a hundredth."""

    def __init__(self, period, takes, fails):
        self.period, self.takes, self.fails = period * 100, takes, fails
        self.now, self.next = 0, 25
        self.paused = self.stopped = False
        self.ends_at, self.fail_count, self.runs = None, 0, []

    def advance(self, seconds):
        self.settle()
        for _ in range(seconds * 100):
            self.now += 1
            self.settle()

    def settle(self):
        if self.ends_at == self.now:
            self.ends_at = None
            self.fail_count = self.fail_count + 1 if self.fails(len(self.runs)) else 0
        if self.ends_at is None and not (self.paused or self.stopped) and self.next <= self.now:
            while self.next + self.period <= self.now:
                self.next += self.period
            self.runs.append((self.now / 100, self.next / 100))
            self.next += self.period
            self.ends_at = self.now + round(self.takes(len(self.runs)) * 100)

    def pause(self):
        if not self.paused:
            self.paused, self.paused_at = True, self.now

    def resume(self):
        passed = range(self.next, self.now, self.period)
        if self.paused and any(each > self.paused_at for each in passed):
            self.next = passed[-1] + self.period
        self.paused = False

    def cancel(self):
        self.ends_at = None

    def stop(self):
        self.stopped, self.ends_at = True, None

    def start(self):
        if self.stopped:
            self.stopped, self.next, self.fail_count = False, self.now + 25, 0

    def state(self):
        ranked = {
            "running": self.ends_at is not None,
            "stopped": self.stopped,
            "paused": self.paused,
            "failed": self.fail_count,
        }
        return next((state for state, applies in ranked.items() if applies), "scheduled")


@pytest.mark.parametrize("seed", range(8))
async def test_a_job_does_what_the_model_does(scheduler, clock, seed):
    chance = random.Random(seed)
    period = chance.randint(2, 6)
    plan = [(chance.choice((0, 0, 1, 3, 11)) + 0.01, chance.random() < 0.4) for _ in range(1000)]
    takes, fails = (lambda n: plan[n][0]), (lambda n: plan[n][1])
    model = Model(period, takes, fails)
    job, probe = declare(scheduler, every(period, start=START_DELAY), takes=takes, fails=fails)
    async with scheduler:
        for _ in range(60):
            control = chance.choice(("pause", "stop", "cancel", *("resume", "start") * 3))
            step = chance.randint(0, 9)
            await getattr(job, control)()
            getattr(model, control)()
            await clock.advance(step)
            model.advance(step)
            status = await job.status()
            assert (status.state, status.fail_count) == (model.state(), model.fail_count)
            assert list(zip(probe.starts, probe.scheduled, strict=True)) == model.runs
    assert len(model.runs) > 5


@pytest.mark.parametrize("seed", range(8))
async def test_no_overlap_no_repeat_and_nothing_left_whatever_happens(location, clock, seed):
    chance, tasks = random.Random(seed), asyncio.all_tasks()
    scheduler = Scheduler(location, max_running=3, shutdown_grace="2s")
    active, completed, faults = set(), [], []

    async def work(run: Run):
        if run.name in active:
            faults.append(f"{run.name} overlaps itself")
        if run.key in completed:
            faults.append(f"{run.key} runs after it has succeeded")
        if run.scheduled_for > moment(seconds() + 100):
            faults.append(f"{run.key} is early")
        active.add(run.name)
        try:
            await asyncio.sleep(chance.choice((0.01, 0.3, 2.1, 9.7)))
            if chance.random() < 0.3:
                raise OSError
            completed.append(run.key)
        finally:
            active.remove(run.name)

    jobs = [
        scheduler.declare(
            work,
            every(chance.randint(1, 5), from_finish=chance.random() < 0.3),
            name=f"job{number}",
            missed=chance.choice(("once", "all", "skip")),
            retry=chance.choice((None, Retry(3, "700ms"))),
            backoff=chance.choice((None, "20s")),
            jitter=chance.choice((None, "1s")),
            timeout=chance.choice((None, "5s")),
            on_crash=chance.choice(("rerun", "skip")),
            run_on_start=chance.random() < 0.3,
        )
        for number in range(5)
    ]
    for _ in range(4):
        async with scheduler:
            for _ in range(20):
                control = chance.choice(("pause", "stop", "cancel", "run_now", "resume", "start"))
                await getattr(chance.choice(jobs), control)()
                clock.jump(chance.choice((0, 0, 0, 0, 13, -3)))
                await clock.advance(chance.random() * 3)
        assert (active, faults, asyncio.all_tasks()) == (set(), [], tasks)

    # No job has been left stuck, either.
    async with scheduler:
        for job in jobs:
            await job.resume()
            await job.start()
        before = len(completed)
        await clock.advance("10m")
    assert {key.partition("@")[0] for key in completed[before:]} == {job.name for job in jobs}
