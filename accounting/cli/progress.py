"""A progress bar for long work, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def bar(title: str, unit: str) -> Iterator[Callable[[int, int], None] | None]:
    """Show a bar during the block, and yield the `on_progress` callback that moves it.

    If standard error is no terminal there is no bar, and this yields `None`.
    """
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    with tqdm(desc=title, unit=unit, unit_scale=unit == "B", leave=False, delay=0.5) as meter:

        def on_progress(done: int, total: int) -> None:
            meter.total = total
            meter.update(done - meter.n)

        yield on_progress
