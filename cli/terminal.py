"""Progress bars, styled text and tables, with Rich."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO, Literal

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from iris_service.cli.output import escape_for_terminal

MAX_LISTED_ITEMS = 20
MAX_CLASS_COLUMNS = 12

_PIPE_WIDTH = 250


@contextmanager
def show_progress(use_bar: bool = True, log_stages: bool = True) -> Iterator[Callable[[str, float], None]]:
    """Show a bar on a terminal. Elsewhere, `log_stages` prints a line for each stage."""
    console = Console(stderr=True, highlight=False)
    columns = TextColumn("{task.description:18}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    has_bar = use_bar and console.is_terminal
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not has_bar) as progress:
        task = progress.add_task("", total=1)

        def report_progress(stage: str, fraction: float) -> None:
            if log_stages and not has_bar and stage != progress.tasks[0].description:
                console.print(f"{fraction:4.0%} {stage}")
            progress.update(task, description=stage, completed=fraction)

        yield report_progress


@contextmanager
def show_read_progress(source: BinaryIO, use_bar: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of rows read from `source`."""
    file_bytes = os.fstat(source.fileno()).st_size or 1
    with show_progress(use_bar, log_stages=False) as report_progress:
        yield lambda row_count: report_progress(f"{row_count:,} rows", source.tell() / file_bytes)


def print_text(text: str = "", style: str | None = None) -> None:
    _create_console().print(escape_for_terminal(text), style=style, soft_wrap=True)


def print_table(headings: Iterable[str], rows: Iterable[Iterable[object]], text_column_count: int = 1) -> None:
    """The first `text_column_count` columns are aligned left, and the others right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        justify: Literal["left", "right"] = "left" if index < text_column_count else "right"
        table.add_column(escape_for_terminal(heading), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*(escape_for_terminal(str(cell)) for cell in row))
    console = _create_console()
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    console.print(table, "")


def _create_console() -> Console:
    """Users' text must not be interpreted as markup."""
    return Console(markup=False, emoji=False, highlight=False)


def join_items(items: Sequence[object]) -> str:
    suffix = ", …" if len(items) > MAX_LISTED_ITEMS else ""
    return ", ".join(map(str, items[:MAX_LISTED_ITEMS])) + suffix
