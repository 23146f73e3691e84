"""Each test runs on asyncio.timeout too, so that the two are known to behave alike."""

import asyncio
from contextlib import AsyncExitStack, suppress

import pytest

from tickwork._time.wheel import TimerWheel


@pytest.fixture(params=["wheel", "asyncio"])
async def timeout(request, clock):
    with TimerWheel() as wheel:
        with clock.waiting("the test's timeouts"):
            yield wheel.timeout if request.param == "wheel" else asyncio.timeout
        assert wheel.pending == 0


async def test_a_slow_block_is_cancelled_at_the_deadline(timeout, clock):
    began = clock.monotonic()
    with pytest.raises(TimeoutError) as caught:
        async with timeout(5) as limit:
            await asyncio.sleep(6)
    assert clock.monotonic() - began == 5
    assert limit.expired()
    assert isinstance(caught.value.__cause__, asyncio.CancelledError)
    assert asyncio.current_task().cancelling() == 0


async def test_a_quick_block_is_left_alone(timeout):
    async with AsyncExitStack() as stack:
        limit = await stack.enter_async_context(timeout(5))
        await asyncio.sleep(4)
    await asyncio.sleep(10)
    assert not limit.expired()


async def test_none_is_no_limit_and_zero_expires_at_the_first_await(timeout):
    async with timeout(None) as limit:
        await asyncio.sleep(1e6)
    assert limit.when() is None
    with pytest.raises(TimeoutError):
        async with timeout(0):
            await asyncio.sleep(0)
    async with timeout(0) as limit:
        pass
    await asyncio.sleep(1)
    assert not limit.expired()


@pytest.mark.parametrize(
    ("outer", "inner", "expected"),
    [(5, 1, ["inner"]), (1, 5, ["outer"]), (2, 2, ["outer"]), (1.5, 1, ["inner", "outer"])],
)
async def test_nesting(timeout, outer, inner, expected):
    caught = []
    try:
        async with timeout(outer):
            try:
                async with timeout(inner):
                    await asyncio.sleep(10)
            except TimeoutError:
                caught.append("inner")
            await asyncio.sleep(1)
    except TimeoutError:
        caught.append("outer")
    assert caught == expected


@pytest.mark.parametrize("cancel_at", [1, 2, 3])
async def test_cancellation_from_outside_stays_a_cancellation(timeout, cancel_at):
    async def work():
        async with timeout(2):
            try:
                await asyncio.sleep(10)
            finally:
                await asyncio.sleep(2)

    task = asyncio.create_task(work())
    asyncio.get_running_loop().call_later(cancel_at, task.cancel)
    await asyncio.wait([task])
    assert task.cancelled()


async def test_a_block_may_swallow_or_replace_the_cancellation(timeout):
    async with timeout(1) as limit:
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(2)
    assert limit.expired()
    with pytest.raises(ZeroDivisionError):
        async with timeout(1):
            try:
                await asyncio.sleep(2)
            finally:
                raise ZeroDivisionError
    assert asyncio.current_task().cancelling() == 0


async def test_it_works_in_the_clean_up_of_a_cancelled_task(timeout):
    async def work():
        try:
            await asyncio.sleep(10)
        except asyncio.CancelledError:
            async with timeout(1):
                await asyncio.sleep(10)

    task = asyncio.create_task(work())
    await asyncio.sleep(1)
    task.cancel()
    with pytest.raises(TimeoutError):
        await task


async def test_reschedule(timeout):
    loop = asyncio.get_running_loop()
    began = loop.time()
    with pytest.raises(TimeoutError):
        async with timeout(1) as limit:
            assert limit.when() == began + 1
            limit.reschedule(began - 1)
            limit.reschedule(None)
            await asyncio.sleep(2)
            limit.reschedule(began + 7)
            await asyncio.sleep(10)
    assert loop.time() == began + 7
    with pytest.raises(RuntimeError):
        limit.reschedule(None)
    with pytest.raises(TimeoutError):
        async with timeout(None) as limit:
            limit.reschedule(began)
            await asyncio.sleep(0)


async def test_time_counts_from_the_call_and_it_is_entered_once(timeout, clock):
    began = clock.monotonic()
    limit = timeout(1)
    await asyncio.sleep(2)
    with pytest.raises(TimeoutError):
        async with limit:
            await asyncio.sleep(0.5)
    assert clock.monotonic() - began == 2
    with pytest.raises(RuntimeError, match="entered"):
        async with limit:
            pass
