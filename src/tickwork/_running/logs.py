"""`JobLogFilter`: says in each log record which run wrote it."""

import logging

from tickwork._running.attempt import current_attempt


class JobLogFilter(logging.Filter):
    """Gives every record `job`, `key` and `attempt`, which are `default` outside a run.

    Add it to a handler: a logger's filters do not see the records of the loggers below it.
    It drops no record, and keeps the fields that a record already has.
    """

    def __init__(self, default: object = "-") -> None:
        super().__init__()
        self.default = default

    def filter(self, record: logging.LogRecord) -> bool:
        fields, attempt = vars(record), current_attempt()
        values = (self.default,) * 3
        # A record that names another job must not get this run's key.
        if attempt is not None and fields.get("job", attempt.claim.name) == attempt.claim.name:
            values = (attempt.claim.name, attempt.claim.key, attempt.claim.attempt)
        for field, value in zip(("job", "key", "attempt"), values, strict=True):
            fields.setdefault(field, value)
        return True
