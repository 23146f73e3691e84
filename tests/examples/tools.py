import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

EXAMPLES = Path(__file__).parents[2] / "examples"


def python(*arguments, cwd):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


class Server:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def found(self, pattern):
        return re.findall(pattern, self.log.read_text())

    def wait_for(self, pattern, count=1):
        deadline = time.monotonic() + 120
        while len(self.found(pattern)) < count:
            going = self.process.poll() is None and time.monotonic() < deadline
            assert going, f"no {pattern!r} in:\n{self.log.read_text()}"
            time.sleep(0.05)
        return self.found(pattern)

    def request(self, method, path, **options):
        address = self.wait_for(r"http://127\.0\.0\.1:\d+")[0]
        return httpx.request(method, address + path, timeout=60, trust_env=False, **options)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        assert self.process.wait(60) == 0
        assert "Traceback" not in self.log.read_text()


@contextmanager
def serving(folder, arguments, scratch, **environment):
    """Its store is jobs.db in `scratch`."""
    log = scratch / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=EXAMPLES / folder,
            env=os.environ | {"TICKWORK_STORE": str(scratch / "jobs.db")} | environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield Server(process, log)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def gunicorn(*options):
    return ["-m", "gunicorn", "app:app", "--bind", "127.0.0.1:0", "--no-control-socket", *options]
