"""Tables and JSON. All text passes through here, and reaches the terminal as text."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from tickwork._wording import TONES, one_line, printable

if TYPE_CHECKING:
    from rich.console import Console

_STYLES = {"bad": "bold red", "warn": "yellow", "busy": "cyan", "good": "green"}
_UNLIMITED_WIDTH = 100_000

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


class Styled(NamedTuple):
    text: str
    style: str


def toned(value: str, text: str | None = None) -> Styled:
    """A state or an outcome, in its colour."""
    return Styled(text or value, _STYLES.get(TONES.get(value, ""), ""))


def print_json(value: object) -> None:
    """Dataclasses become objects, and datetimes ISO 8601 text."""
    click.echo(json.dumps(value, indent=2, default=_jsonable).replace("\x7f", "\\u007f"))


def _jsonable(value: Any) -> object:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    return asdict(value)


def print_text(text: str, style: str = "") -> None:
    console = _console()
    console.print(_encodable(printable(text), console), style=style, soft_wrap=True)


def print_note(text: str) -> None:
    """A remark that is no part of the answer goes to stderr, and so stays out of pipes."""
    click.echo(one_line(text), err=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | Styled]]) -> None:
    """In a pipe, each row is one line. In a narrow terminal, cells wrap and are never cut."""
    from rich.table import Table
    from rich.text import Text

    console = _console()
    table = Table(box=None, pad_edge=False, show_header=any(headings), header_style="bold")
    for heading in headings:
        table.add_column(heading.upper(), overflow="fold")
    for row in rows:
        cells = (cell if isinstance(cell, Styled) else Styled(cell, "") for cell in row)
        table.add_row(*(Text(_encodable(one_line(text), console), style) for text, style in cells))
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip(" ") for line in captured.get().splitlines()), color=True)


def _console() -> "Console":
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH
    return console


def _encodable(text: str, console: "Console") -> str:
    return text.encode(console.encoding, "backslashreplace").decode(console.encoding)
