"""Talking to the user. Nothing heavy is imported here."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

USER_ERRORS = (ValueError, OSError, ModuleNotFoundError, MemoryError)


def explain(error: BaseException) -> str:
    return f"there is not enough memory. {error}" if isinstance(error, MemoryError) else str(error)


def say(line: str, stream: TextIO | None = None) -> None:
    """Print one line, with any control characters in a file's name spelt out instead of obeyed."""
    stream = stream or sys.stdout
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


@contextmanager
def progress_bar(label: str, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done. The bar shows only in a terminal."""
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    hidden = None if shown else True
    with tqdm(total=1000, desc=label, bar_format=layout, leave=False, disable=hidden) as bar:

        def advance(done: float) -> None:
            bar.update(int(1000 * done) - bar.n)

        yield advance
