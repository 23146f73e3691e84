"""The wheel against a sorted list, and its arithmetic at the edges."""

import asyncio
import random
from bisect import insort
from unittest.mock import Mock

import pytest

from tickwork._time.clock import Clock, loop_clocks
from tickwork._time.durations import DAY, SECOND
from tickwork._time.wheel import TimerWheel


class HandClock(Clock):
    """Not virtual, so that the wheel takes the paths that it takes in production."""

    micros = 123_456_789
    armed = None

    def monotonic(self):
        return self.micros / SECOND

    def monotonic_micros(self):
        return self.micros

    def alarm(self, loop, when, ring, context):
        assert self.armed is None, "a wheel has one alarm at a time"
        self.armed = (when, ring)
        return Mock(cancel=lambda: setattr(self, "armed", None))

    def run_until(self, end):
        while self.armed and self.armed[0] <= end:
            (when, ring), self.armed = self.armed, None
            self.micros = max(self.micros, when)
            ring()
        self.micros = end


@pytest.fixture
async def hand_clock():
    loop = asyncio.get_running_loop()
    loop_clocks[loop] = HandClock()
    yield loop_clocks[loop]
    del loop_clocks[loop]


class Model:
    """Does random things to a wheel, and the same to a sorted list of deadlines."""

    def __init__(self, wheel, clock, seed):
        self.wheel, self.clock, self.chance = wheel, clock, random.Random(seed)
        self.timers, self.expected, self.fired = [], [], []
        self.starts = 0

    def some_micros(self):
        scale = self.chance.choice([1, 1000, SECOND, 3 * SECOND, 200 * SECOND, 40 * DAY])
        return self.chance.choice([0, scale, self.chance.randrange(scale + 1)])

    def expect(self, number):
        micros = self.some_micros()
        self.starts += 1
        insort(self.expected, (self.clock.monotonic_micros() + micros, self.starts, number))
        return self.chance.choice([micros / SECOND, micros / SECOND, f"{micros}us"])

    def forget(self, number):
        before = len(self.expected)
        self.expected = [entry for entry in self.expected if entry[2] != number]
        return len(self.expected) < before

    def act(self):
        roll = self.chance.random()
        if roll < 0.55 or not self.expected:
            number = len(self.timers)
            self.timers.append(self.wheel.call_later(self.expect(number), self.fire, number))
        elif roll < 0.8:
            number = self.chance.choice(self.expected)[2]
            self.forget(number)
            self.timers[number].reset(self.expect(number))
        else:
            number = self.chance.randrange(len(self.timers))
            assert self.timers[number].cancel() == self.forget(number)

    def fire(self, number):
        own = next((entry for entry in self.expected if entry[2] == number), None)
        self.fired.append((self.clock.monotonic_micros(), own, self.expected[:1]))
        self.forget(number)
        if self.chance.random() < 0.3:
            self.act()


@pytest.mark.parametrize("resolution", [1, 100, 7000, SECOND])
@pytest.mark.parametrize("seed", range(6))
async def test_against_a_sorted_list_in_virtual_time(clock, resolution, seed):
    with TimerWheel(f"{resolution}us") as wheel:
        model = Model(wheel, clock, seed)
        for _ in range(60):
            for _ in range(model.chance.randrange(25)):
                model.act()
            await clock.advance(f"{model.some_micros()}us")
            assert wheel.pending == len(model.expected)
            assert all(due + resolution > clock.monotonic_micros() for due, *_ in model.expected)
    assert len(model.fired) > 100
    for at, own, (first,) in model.fired:
        assert own == first
        assert 0 <= at - own[0] < resolution


@pytest.mark.parametrize("blocking", [False, True])
@pytest.mark.parametrize("resolution", [1, 100, 7000, SECOND])
@pytest.mark.parametrize("seed", range(4))
async def test_against_a_sorted_list_on_the_real_time_paths(hand_clock, resolution, seed, blocking):
    slack = 1  # a float's last bit, or the microsecond that keeps a timer from being early
    with TimerWheel(f"{resolution}us") as wheel:
        model = Model(wheel, hand_clock, seed)
        for _ in range(60):
            for _ in range(model.chance.randrange(25)):
                model.act()
            end = hand_clock.micros + model.some_micros()
            if blocking:
                hand_clock.micros = end
            hand_clock.run_until(end)
            await asyncio.sleep(0)
            assert wheel.pending == len(model.expected)
            assert all(due + resolution + slack > end for due, *_ in model.expected)
            assert bool(hand_clock.armed) == bool(model.expected)
    assert len(model.fired) > 100
    for at, own, (first,) in model.fired:
        assert own[0] - first[0] <= slack
        assert at >= own[0]
        assert blocking or at - own[0] <= resolution + slack


@pytest.mark.parametrize("years", [0, 1, 40, 200])
async def test_a_microsecond_wheel_is_exact_however_far_time_has_moved(clock, years):
    chance = random.Random(years)
    with TimerWheel("1us") as wheel:
        wheel.call_later(0, int)
        await clock.advance(f"{years * 365}d")
        fired = []
        for micros in [1, 5 * SECOND, 100_000, *chance.sample(range(400 * DAY), 200)]:
            due = clock.wall() + micros
            wheel.call_later(micros / 1e6, lambda due=due: fired.append(clock.wall() - due))
        await clock.advance("400d")
    assert fired == [0] * 203


async def test_delays_are_rounded_up_to_a_tick(clock):
    fired = []
    with TimerWheel("10ms") as wheel:
        began = clock.wall()
        for delay in (0, "1us", "10ms", "10001us", 0.07, "1000d"):
            wheel.call_later(delay, lambda: fired.append((clock.wall() - began) // 1000))
        await clock.advance("1000d")
    assert fired == [0, 10, 10, 20, 70, 86_400_000_000]
