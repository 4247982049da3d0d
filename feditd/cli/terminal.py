"""Terminal output and progress bars. Results go to standard output, and all else to standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

# Markup is off, so that text from logs is never interpreted.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_PLAIN_REPORT_EVERY_S = 15


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a function that takes how much is done, and of how much. Without a terminal it prints now and then."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task(doing, total=None)
        reported = err.get_time()

        def update(done: int, total: int | None) -> None:
            nonlocal reported
            said = f"{doing}: {done:,}" + (f" of {total:,}" if total else "")
            bar.update(task, completed=done, total=total, description=said)
            if not err.is_terminal and err.get_time() - reported > _PLAIN_REPORT_EVERY_S:
                err.print(said)
                reported = err.get_time()

        yield update
