"""Exit codes, and errors as one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import click

from tickwork import JobError, StoreError, TickworkError, UnknownJob
from tickwork._wording import one_line, without_passwords


class Exit(IntEnum):
    """Scripts depend on these numbers; docs/command-line.md lists them."""

    BAD_NEWS = 1
    USAGE = 2
    NO_SUCH_JOB = 3
    STORE = 4
    NOT_DONE = 5
    INTERRUPTED = 130


_EXITS = ((UnknownJob, Exit.NO_SUCH_JOB), (StoreError, Exit.STORE), (JobError, Exit.NOT_DONE))


class Refusal(click.ClickException):
    """Ends a command with one line on stderr."""

    def __init__(self, message: str, code: Exit = Exit.USAGE) -> None:
        super().__init__(without_passwords(one_line(message)))
        self.exit_code = int(code)  # type: ignore[misc]


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        raise Refusal(error.format_message()) from None
    except (TickworkError, ValueError) as error:
        code = next((code for kind, code in _EXITS if isinstance(error, kind)), Exit.USAGE)
        raise Refusal(str(error), code) from None
    except (KeyboardInterrupt, click.Abort):
        raise Refusal("interrupted", Exit.INTERRUPTED) from None
