"""`tickwork run`: an application's scheduler as a process of its own."""

import logging
import os

import click

from tickwork import Scheduler
from tickwork._time.durations import to_micros
from tickwork._wording import counted, printable
from tickwork.cli import store
from tickwork.cli.target import load_scheduler

log = logging.getLogger("tickwork")


@click.command("run")
@click.argument("target", metavar="MODULE:ATTR|FILE.py")
@click.option("--for", "duration", metavar="DURATION", help="Shut down after this long.")
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    show_default=True,
    help="Unless the application sets up logging itself.",
)
@store.store_option
def run_command(target: str, duration: str | None, log_level: str) -> None:
    """Run an application's jobs until SIGINT or SIGTERM.

    The first signal lets current runs finish, and a second cancels them. --store replaces the
    store that the code names. TICKWORK_STORE applies only if the code names none.

    \b
    Examples:
      tickwork run app.jobs:scheduler
      tickwork run jobs.py --for 30s --store /tmp/trial.db
    """
    if duration is not None:
        to_micros(duration, "--for")  # before the application, which may be slow to load
    scheduler = load_scheduler(target)
    handler = logging.StreamHandler()
    handler.setFormatter(_Readable("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S"))
    if not log.hasHandlers():
        logging.basicConfig(level=log_level.upper(), handlers=[handler])
    _choose_store(scheduler)
    jobs = counted(len(scheduler.declared), "declared job")
    log.info("starting with %s, on %s", jobs, scheduler.store_label)
    label = scheduler.store_label
    if os.path.isdir(os.path.dirname(label)) and not os.path.exists(label):
        log.warning("creating a new store, %s; if you expected one, check the folder", label)
    scheduler.run(duration)
    log.info("stopped")


def _choose_store(scheduler: Scheduler) -> None:
    """A variable left in a shell must not turn a development checkout loose on production."""
    option, variable = store.from_option(), store.from_environment()
    in_memory = scheduler.store_label == Scheduler().store_label
    if option is not None or (variable and in_memory):
        scheduler.use_store(variable if option is None else option)
    elif variable and Scheduler(variable).store_label != scheduler.store_label:
        log.warning("the code names a store, so %s is ignored; --store wins", store.VARIABLE)


class _Readable(logging.Formatter):
    """What a job raises or logs may hold escape codes."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))
