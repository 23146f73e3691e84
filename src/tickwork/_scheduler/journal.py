"""What the log is told of a node's dealings with its store."""

import logging

from tickwork._errors import StoreError
from tickwork._jobs.row import Entry
from tickwork._jobs.status import record_of
from tickwork._scheduler.exchange import Exchange

log = logging.getLogger("tickwork")


def report_trouble(error: BaseException) -> None:
    expected = isinstance(error, StoreError)
    log.error("%s; trying again", error, exc_info=None if expected else error)


def log_records(entries: list[Entry]) -> None:
    for record in map(record_of, entries):
        took = (record.finished_at - record.started_at).total_seconds()
        extra = {"job": record.name, "key": record.key, "attempt": record.attempt}
        log.debug("job %r: %s, after %.3f s", record.name, record.outcome, took, extra=extra)


def log_mishaps(exchange: Exchange) -> None:
    for claim in exchange.refused:
        log.warning(
            "job %r ended (%s) when its claim was gone, so this process did not record it",
            claim.name,
            claim.outcome.value,
            extra={"job": claim.name, "key": claim.key, "attempt": claim.attempt},
        )
    for name, problem in exchange.set_aside:
        log.error(
            "job %r cannot be planned or read; it is kept, and tried every minute",
            name,
            exc_info=problem,
            extra={"job": name},
        )
