"""Real worker processes on one store, and the means to start, kill and question them."""

import asyncio
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import tickwork
from tests.crashes.log import Log

#: The checker needs the whole history.
OPTIONS = {"history_per_job": 1_000_000, "history_total": 10_000_000, "shutdown_grace": "100ms"}


class Fleet:
    """`app` names a function in `apps`, which gets `arguments`. `options` are the scheduler's."""

    def __init__(self, location, folder, app="tasks", arguments=None, options=None):
        self.location = location
        self.folder = Path(folder)
        self.log = Log(folder)
        self.workers = []
        self._defaults = {
            "location": location,
            "folder": str(folder),
            "app": app,
            "arguments": arguments or {},
            "options": OPTIONS | (options or {}),
            "wait_for_go": False,
            "forks": 0,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in list(self.workers):
            self.kill(worker)

    def spawn(self, **changes):
        """Start a worker and do not wait. It may differ: in its `location` or `app`, say."""
        plan = json.dumps(self._defaults | changes)
        with open(self.folder / "output", "ab") as output:
            worker = subprocess.Popen(
                [sys.executable, "-m", "tests.crashes.worker", plan],
                cwd=Path(__file__).parents[2],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        self.workers.append(worker)
        return worker

    def start(self, **changes):
        earlier = [event.pid for event in self.log.events("ready")]  # pids come round again
        worker = self.spawn(**changes)
        self.wait_for("ready", count=earlier.count(worker.pid) + 1, pid=worker.pid)
        return worker

    def start_together(self, count, **changes):
        """They import first, and then all open the store in the same millisecond."""
        workers = [self.spawn(wait_for_go=True, **changes) for _ in range(count)]
        for worker in workers:
            self.wait_for("imported", pid=worker.pid)
        (self.folder / "go").touch()
        for worker in workers:
            self.wait_for("ready", pid=worker.pid)
        return workers

    def ready(self):
        pids = {event.pid for event in self.log.events("ready")}
        return [worker for worker in self.workers if worker.pid in pids]

    def worker(self, pid):
        return next(worker for worker in self.workers if worker.pid == pid)

    def kill(self, worker):
        self.log.write("killed", victim=worker.pid, how="kill -9")
        worker.kill()
        self._bury(worker)

    def kill_in_commit(self, worker):
        worker.send_signal(signal.SIGUSR1)
        assert self._bury(worker) == -signal.SIGALRM, self.output()

    def stop(self, worker):
        worker.terminate()
        assert self._bury(worker) == 0, self.output()

    def _bury(self, worker):
        status = worker.wait(90)
        self.workers.remove(worker)
        worker.stdin.close()
        return status

    def ask(self, question):
        """`await question(client)`, from this process, which runs no jobs."""

        async def connected():
            async with tickwork.connect(self.location) as client:
                return await question(client)

        return asyncio.run(connected())

    def status(self, name):
        return self.ask(lambda client: client[name].status())

    def history(self, name):
        """Oldest first."""
        return self.ask(lambda client: client[name].history(limit=1_000_000))[::-1]

    def output(self):
        return (self.folder / "output").read_text()[-6000:]

    def wait_until(self, condition, what="the condition", seconds=90, pause=0.01):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, f"waited in vain for {what}\n{self.output()}"
            ended = [worker.pid for worker in self.workers if worker.poll() is not None]
            assert not ended, f"{ended} ended unasked\n{self.output()}"
            time.sleep(pause)
        return result

    def wait_for(self, event, count=1, **facts):
        """The `count`-th such event in the jobs' log."""
        found = self.wait_until(
            lambda: self.log.events(event, **facts)[count - 1 :], f"{event} {facts}"
        )
        return found[0]
