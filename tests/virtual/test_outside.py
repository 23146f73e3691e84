"""What time stands still for, and the hooks through which tickwork tells it."""

import asyncio
import socketserver
import sys
import threading
import time
from datetime import timedelta

import httpx
import pytest

from tickwork._time.clock import now
from tickwork.testing import virtual_time


async def after(work):
    await work
    return now()


async def test_time_stands_during_a_store_call_whatever_the_patience():
    loop = asyncio.get_running_loop()
    async with virtual_time(patience=0) as clock:
        start, seen = clock.now(), []

        def store_call():
            release = clock.hold()
            answer = (lambda: (seen.append(now() - start), release()),)
            threading.Timer(0.03, loop.call_soon_threadsafe, answer).start()

        store_call()
        loop.call_later(5, store_call)
        await clock.advance(5)
        assert seen == [timedelta(0), timedelta(seconds=5)]


@pytest.mark.virtual_time(start="2001-01-01T00:00Z", patience="60s")
async def test_time_stands_while_a_thread_works_and_the_thread_sees_it(clock):
    def slow():
        time.sleep(0.02)
        return now()

    loop = asyncio.get_running_loop()
    start = clock.now()
    work = asyncio.gather(asyncio.to_thread(slow), loop.run_in_executor(None, slow))
    await clock.advance("1h")
    assert work.result() == [start, start]


@pytest.mark.virtual_time(patience="60s")
async def test_time_stands_while_a_child_works(clock):
    async def child():
        program = "import time; time.sleep(0.05)"
        await (await asyncio.create_subprocess_exec(sys.executable, "-c", program)).wait()

    start = clock.now()
    task = asyncio.create_task(after(child()))
    await clock.advance("1h")
    assert task.result() == start


@pytest.mark.virtual_time(patience="100ms")
async def test_a_thread_that_hangs_costs_its_patience_once(clock):
    """At every step, it would cost the test more than a quarter of an hour."""
    let_go, ticks = threading.Event(), []
    hung = asyncio.create_task(asyncio.to_thread(let_go.wait))
    for second in range(10_000):
        asyncio.get_running_loop().call_later(second, ticks.append, second)
    began = time.monotonic()
    try:
        await clock.advance("3h")
    finally:
        let_go.set()
    assert time.monotonic() - began >= 0.1
    assert len(ticks) == 10_000
    await hung


@pytest.mark.virtual_time(patience="50ms")
async def test_later_work_has_its_own_patience(clock):
    clock.working()
    await clock.advance(1)
    clock.working()
    began = time.monotonic()
    await clock.advance(1)
    assert time.monotonic() - began >= 0.05


class SlowServer(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            if line == b"\r\n":
                time.sleep(0.03)
                self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")


@pytest.fixture
def address():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SlowServer) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_address
        server.shutdown()


@pytest.mark.virtual_time(sockets=True, patience="60s")
async def test_time_stands_for_sockets_on_request(clock, address):
    seen = []

    async def monitor():
        async with httpx.AsyncClient(timeout=1, trust_env=False) as client:
            for _ in range(3):
                await asyncio.sleep(5)
                response = await client.get("http://{}:{}".format(*address))
                seen.append((response.status_code, (now() - start).seconds))

    start = clock.now()
    task = asyncio.create_task(monitor())
    await clock.advance("1h")
    await task
    assert seen == [(204, 5), (204, 10), (204, 15)]


@pytest.mark.virtual_time(sockets=True, patience="1s")
async def test_a_connection_that_lay_idle_is_awaited_again_after_a_write(clock, address):
    reader, writer = await asyncio.open_connection(*address)
    await clock.advance(1)
    asked = clock.now()
    writer.write(b"\r\n")
    task = asyncio.create_task(after(reader.readline()))
    task.add_done_callback(lambda _: writer.close())
    await clock.advance(1)
    assert task.result() == asked


@pytest.mark.parametrize("sockets", [False, True])
async def test_a_server_on_the_same_loop_answers_at_once_and_costs_no_patience(sockets):
    async def echo(reader, writer):
        async for line in reader:
            await asyncio.sleep(2)
            writer.write(line)
        writer.close()

    async with (
        virtual_time(sockets=sockets, patience="1h") as clock,
        await asyncio.start_server(echo, "127.0.0.1", 0) as server,
    ):
        start = clock.now()
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(b"hello\n")
        task = asyncio.create_task(after(reader.readline()))
        await clock.advance(10)
        assert task.result() - start == timedelta(seconds=2)
        writer.close()
        await clock.advance(0)


async def test_a_busy_loop_starves_neither_sockets_nor_threads_nor_due_timers(clock, address):
    async def real_work():
        reader, writer = await asyncio.open_connection(*address)
        writer.write(b"\r\n")
        answer = await reader.readline()
        writer.close()
        due = asyncio.Event()
        asyncio.get_running_loop().call_later(0, due.set)
        await due.wait()
        return await asyncio.to_thread(answer.split)

    task = asyncio.create_task(real_work())
    while not task.done():
        await asyncio.sleep(0)
    assert b"204" in task.result()


async def test_time_moves_for_tickworks_own_waits_and_no_further(clock):
    start = clock.now()
    longer = asyncio.create_task(asyncio.sleep(100))
    with clock.waiting("a run"):
        await asyncio.sleep(30)
    await asyncio.to_thread(time.sleep, 0.01)
    assert clock.now() - start == timedelta(seconds=30)
    longer.cancel()


async def test_an_own_wait_does_not_carry_an_advance_past_its_end(clock):
    async def wait():
        with clock.waiting("a run"):
            await asyncio.sleep(30)

    start = clock.now()
    task = asyncio.create_task(wait())
    await clock.advance(10)
    assert clock.now() - start == timedelta(seconds=10)
    await task


async def test_pollers_look_when_the_world_may_have_changed_and_never_tick(clock):
    start, looks = clock.now(), []

    def poller(name):
        return lambda: looks.append((name, (now() - start).seconds))

    first, second = poller("first"), poller("second")
    releases = [clock.poll(1, first), clock.poll(1, second)]
    for _ in range(3):
        asyncio.get_running_loop().call_later(7, clock.nudge, first)
    await clock.advance("365d")
    assert looks == [("first", 0), ("second", 0), ("second", 7)]
    looks.clear()
    releases[1]()
    clock.jump(60)
    await clock.advance(0)
    assert looks == [("first", 60)]


async def test_a_poller_that_outlives_virtual_time_polls_in_real_time():
    looked = asyncio.Event()
    async with virtual_time() as clock:
        release = clock.poll(0.001, looked.set)
    await looked.wait()
    release()
    assert all(timer.cancelled() for timer in asyncio.get_running_loop()._scheduled)
