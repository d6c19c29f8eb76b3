"""Threads that cut batches and score weights while the caller's thread takes gradient steps.

On networks this small, a second core makes a step only a fifth quicker. It is worth more on the
work that no step has to wait for. That work draws no random numbers and is done in order, so the
result does not depend on how the threads happen to run.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, ParamSpec, TypeVar

import torch

from lightning_ttt.backbones import Backbone
from lightning_ttt.backbones.threads import limited_to

Arguments = ParamSpec("Arguments")
Made = TypeVar("Made")

_MOST_WAITING = 16  # jobs, each of which holds on to a batch or a copy of the weights


class Hand:
    """Does jobs in the order given: on the pool's one thread, or without a pool at once.

    Attributes:
        lead: How many jobs are worth starting before the first one's result is needed.
    """

    def __init__(self, pool: ThreadPoolExecutor | None = None) -> None:
        self._pool, self.lead = pool, 3 if pool else 1
        self._unchecked: deque[Future[object]] = deque()

    def start(
        self, job: Callable[Arguments, Made], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Made]:
        self.wait(_MOST_WAITING)
        if self._pool:
            future = self._pool.submit(job, *args, **kwargs)
        else:
            future = Future()
            future.set_result(job(*args, **kwargs))
        self._unchecked.append(future)  # type: ignore[arg-type]
        return future

    def wait(self, left: int = 0) -> None:
        """Return when no more jobs than that are left. Raises the error of any that has failed."""
        while self._unchecked and (len(self._unchecked) > left or self._unchecked[0].done()):
            self._unchecked.popleft().result()


class Crew(NamedTuple):
    """One hand cuts training batches. The other alone uses the holdout and the live weights."""

    cutter: Hand
    judge: Hand


def no_crew() -> Crew:
    return Crew(Hand(), Hand())


@contextmanager
def crew_for(backbone: Backbone) -> Iterator[Crew]:
    """A crew with half of torch's threads, if the backbone allows. It ends with its jobs done."""
    share = torch.get_num_threads() // 2
    if not (share and backbone.hints.overlap):
        yield no_crew()
        return
    with limited_to(share), ExitStack() as stack:
        # A new thread takes up torch's count when it first asks for it.
        pools = [ThreadPoolExecutor(1, initializer=torch.get_num_threads) for _ in Crew._fields]
        for pool in pools:
            stack.callback(pool.shutdown, cancel_futures=True)
        crew = Crew(*map(Hand, pools))
        yield crew
        crew.judge.wait()
