import os
import socket
import subprocess
import sys
import time
import uuid

import pytest
import uvloop

from tickwork import Scheduler, StoreError, notify_systemd


class Systemd:
    """Its end of the socket."""

    def __init__(self, address):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(address.replace("@", "\0"))

    def next(self):
        self.socket.settimeout(60)
        return self.socket.recv(100).decode()

    def heard(self):
        self.socket.setblocking(False)
        messages = []
        while True:
            try:
                messages.append(self.socket.recv(100).decode())
            except BlockingIOError:
                return messages


@pytest.fixture
def systemd(request, tmp_path, monkeypatch):
    for variable in ("WATCHDOG_USEC", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    address = f"@test-{uuid.uuid4()}" if getattr(request, "param", "") == "abstract" else "notify"
    monkeypatch.setenv("NOTIFY_SOCKET", address)
    made = Systemd(address)
    with made.socket:
        yield made


@pytest.mark.parametrize("systemd", ["path", "abstract"], indirect=True)
def test_run_says_ready_and_stopping(systemd):
    Scheduler().run(0)
    assert systemd.heard() == ["READY=1", "STOPPING=1"]


def test_it_works_on_uvloop(systemd):
    async def main():
        async with notify_systemd():
            pass

    uvloop.run(main())
    assert systemd.heard() == ["READY=1", "STOPPING=1"]


def test_a_scheduler_that_cannot_start_is_not_ready(systemd, tmp_path):
    (tmp_path / "notes.db").write_text("not a database, " * 100)
    with pytest.raises(StoreError):
        Scheduler(tmp_path / "notes.db").run(0)
    assert systemd.heard() == []


async def test_a_scheduler_inside_another_program_says_nothing(systemd, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "1000")
    async with Scheduler().lifespan():
        pass
    with Scheduler().background():
        pass
    assert systemd.heard() == []


async def test_three_beats_in_each_limit_and_none_afterwards(systemd, monkeypatch, clock):
    monkeypatch.setenv("WATCHDOG_USEC", "30000000")
    monkeypatch.setenv("WATCHDOG_PID", str(os.getpid()))
    async with notify_systemd():
        await clock.advance("29s")
    await clock.advance("1h")
    assert systemd.heard() == ["READY=1", *["WATCHDOG=1"] * 3, "STOPPING=1"]


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"WATCHDOG_USEC": "1000000", "WATCHDOG_PID": "1"}, ["READY=1"]),
        ({"SYSTEMD_EXEC_PID": "1"}, ["READY=1"]),
        ({"WATCHDOG_USEC": "0"}, ["READY=1", "STOPPING=1"]),
        ({"WATCHDOG_USEC": "soon"}, ["READY=1", "STOPPING=1"]),
        ({"NOTIFY_SOCKET": ""}, []),
    ],
)
async def test_it_says_only_what_is_asked_of_it(systemd, monkeypatch, clock, environment, expected):
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    async with notify_systemd():
        await clock.advance("1m")
    assert systemd.heard() == expected


@pytest.mark.parametrize("trouble", ["gone", "not reading"])
async def test_trouble_is_logged_once_and_stops_nothing(
    systemd, monkeypatch, caplog, clock, trouble
):
    monkeypatch.setenv("WATCHDOG_USEC", "3000000")
    if trouble == "gone":
        systemd.socket.close()
    async with notify_systemd():
        await clock.advance("30m")
        if trouble == "not reading":
            systemd.heard()
    assert ["NOTIFY_SOCKET" in line for line in caplog.messages] == [True]


BLOCKER = """
import sys, tickwork
scheduler = tickwork.Scheduler()

@scheduler.job(tickwork.after("100ms"))
async def block():
    print("blocked", flush=True)
    sys.stdin.readline()
"""


def test_beats_stop_while_the_loop_of_tickwork_run_is_blocked(systemd, monkeypatch, tmp_path):
    monkeypatch.setenv("WATCHDOG_USEC", "60000")
    (tmp_path / "app.py").write_text(BLOCKER)
    command = [sys.executable, "-m", "tickwork", "run", "app.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert systemd.next() == "READY=1"
            assert process.stdout.readline() == b"blocked\n"
            systemd.heard()
            time.sleep(0.3)
            assert systemd.heard() == []
            process.stdin.close()
            assert systemd.next() == "WATCHDOG=1"
        finally:
            process.terminate()
        while (message := systemd.next()) == "WATCHDOG=1":
            pass
    assert (message, process.returncode) == ("STOPPING=1", 0)
