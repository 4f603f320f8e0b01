"""The one callback through which long work reports, and the bars that draw it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the steps done, and the most steps that it may take."""


def ignore_progress(stage: str, done: int, total: int) -> None:
    """The callback for quiet work."""


@contextmanager
def progress_bars(show: bool) -> Iterator[Progress]:
    """Yield a callback that draws a bar for each stage on standard error."""
    if not show:
        yield ignore_progress
        return
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
    )
    tasks: dict[str, Any] = {}

    def draw(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            bars.start()
            tasks[stage] = bars.add_task(stage)
        bars.update(tasks[stage], completed=done, total=total)

    try:
        yield draw
    finally:
        if tasks:
            bars.stop()
