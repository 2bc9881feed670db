"""The progress bar that `verbose` turns on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Progress: TypeAlias = Callable[[int], object]  # is told how many more units are done


def silent(n_done: int) -> None:
    pass


@contextmanager
def progress_bar(title: str, total: int, unit: str, verbose: int) -> Iterator[Progress]:
    if not verbose:
        # Even a disabled bar starts a monitor thread, which makes a later fork unsafe.
        yield silent
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, desc=title, unit=unit) as bar:
        yield bar.update
