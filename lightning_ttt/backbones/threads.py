"""Sharing independent gaps among the cores. One gap is too little work for torch to share."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

_MOST_THREADS = 4  # about a quarter of the work holds the interpreter's lock
_HELPERS = ThreadPoolExecutor(_MOST_THREADS - 1, "lightning_ttt")

Item = TypeVar("Item")
Made = TypeVar("Made")


@contextmanager
def limited_to(threads: int) -> Iterator[None]:
    """Allow torch's operations no more threads than that, also in threads started meanwhile."""
    usual = torch.get_num_threads()
    if usual > threads:
        torch.set_num_threads(threads)
    try:
        yield
    finally:
        if usual > threads:
            torch.set_num_threads(usual)


def in_threads(work: Callable[[Item], Made], items: Sequence[Item]) -> list[Made]:
    """``work`` on each item without gradients, on as many threads as torch is allowed.

    Each item has one thread to itself, so its rounding does not depend on how many there are.
    """
    threads = min(torch.get_num_threads(), _MOST_THREADS, len(items))
    made: dict[int, Made] = {}
    waiting = enumerate(items)

    def take_turns() -> None:
        with limited_to(1), torch.no_grad(), torch.autocast("cpu", enabled=False):
            for index, item in waiting:
                made[index] = work(item)

    # The caller works too, so helpers that are busy, or gone after a fork, hold nothing up.
    with limited_to(1):
        helpers = [_HELPERS.submit(take_turns) for _ in range(threads - 1)]
        try:
            take_turns()
        finally:
            deque(waiting, maxlen=0)  # after an error, leave the helpers nothing to start on
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
    return [made[index] for index in range(len(items))]
