"""Terminal output: messages, tables and progress bars. File names are never interpreted as markup or control codes."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

_MIN_NAME_COLUMN_WIDTH = 12
"""The width, in characters, below which a table's first column is not wrapped further."""
_UNLIMITED_WIDTH = 1000
"""A console width, in characters, at which a table is measured without being truncated."""
_PROGRESS_LINE_COUNT = 10
"""How many progress lines a task prints if the output is not a terminal."""
_MIN_STEPS_FOR_PROGRESS_LINES = 20
"""A shorter task prints no progress lines."""

ItemT = TypeVar("ItemT")
console = Console(markup=False, highlight=False, emoji=False)


def has_display() -> bool:
    """Return whether the environment names a display or a platform plugin on which Qt can open a window."""
    return any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))


def escape_control_characters(text: str) -> str:
    """Replace control characters, and the surrogates of undecodable file names, with question marks."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def print_info(line: str) -> None:
    """Print one line to stdout, without wrapping it."""
    console.print(escape_control_characters(line), soft_wrap=True)


def print_error(line: str) -> None:
    """Print one line to stderr, prefixed with the program's name."""
    print(f"gensec: {escape_control_characters(line)}", file=sys.stderr)


def print_table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table with names in its first column and right-aligned numbers in the others.

    Numbers are never truncated. If necessary, the table is wider than the terminal.
    """
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    table.add_column(titles[0], overflow="fold", min_width=_MIN_NAME_COLUMN_WIDTH)
    for title in titles[1:]:
        table.add_column(title.replace(" ", "\n"), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(escape_control_characters(str(cell)) for cell in row))
    min_width = console.measure(table, options=console.options.update_width(_UNLIMITED_WIDTH)).minimum
    if min_width > console.width:
        table.width = min_width
    console.print(table, crop=False)


def _is_progress_line_due(previous_count: float, completed_count: int, total: int | None) -> bool:
    """Return whether a task has passed another of its `_PROGRESS_LINE_COUNT` milestones."""
    if not total or total < _MIN_STEPS_FOR_PROGRESS_LINES:
        return False
    return _PROGRESS_LINE_COUNT * completed_count // total > _PROGRESS_LINE_COUNT * previous_count // total


@contextmanager
def progress_bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Show a progress bar during a `with` block. If the output is not a terminal, print a line at every 10%.

    Args:
        title: The task's name.
        total: The number of steps, or None if it is unknown.

    Yields:
        A function to call with the number of steps completed so far.
    """
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task_id = progress.add_task(title, total=total)

        def set_completed_count(completed_count: int) -> None:
            if _is_progress_line_due(progress.tasks[0].completed, completed_count, total) and not console.is_terminal:
                print_info(f"{title}: {completed_count} of {total}")
            progress.update(task_id, completed=completed_count)

        yield set_completed_count


def track_progress(title: str, items: Sequence[ItemT]) -> Iterator[ItemT]:
    """Yield `items`, and show a progress bar that advances as each one is processed."""
    with progress_bar(title, len(items)) as set_completed_count:
        for completed_count, item in enumerate(items, start=1):
            yield item
            set_completed_count(completed_count)
