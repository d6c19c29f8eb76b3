"""Wall time and peak memory of a call."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from statistics import median
from typing import NamedTuple

try:
    import psutil
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("the benchmark needs psutil: pip install psutil") from error

_SAMPLE_SECONDS = 0.05


class Reading(NamedTuple):
    seconds: float
    megabytes: float


def measure(work: Callable[[], object], in_child: bool = False) -> Reading:
    """The memory is that of this process and its children, or with ``in_child`` theirs alone."""
    own, done, sizes = psutil.Process(), threading.Event(), [0]

    def sample() -> None:
        with suppress(psutil.Error):  # a child may end at any moment
            watched = [*own.children(recursive=True), *([] if in_child else [own])]
            sizes.append(sum(process.memory_info().rss for process in watched))

    def watch() -> None:
        while not done.wait(_SAMPLE_SECONDS):
            sample()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    began = time.perf_counter()
    try:
        work()
        seconds = time.perf_counter() - began
    finally:
        done.set()
        watcher.join()
    sample()
    return Reading(seconds, max(sizes) / 2**20)


def typical_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median time, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return median(times[1:])
