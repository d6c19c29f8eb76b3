"""The order in which training batches are cut, used and used again."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import islice

import numpy as np

from lightning_ttt.arrays import Flags
from lightning_ttt.backbones import Backbone
from lightning_ttt.packets import Clip
from lightning_ttt.tuning.crew import Hand
from lightning_ttt.tuning.splitting import Example
from lightning_ttt.tuning.windows import Windows

_REUSE_SPACING = 5  # batches


class Rehearsal:
    """Cuts training batches, and leads each with ``reuses - 1`` earlier ones, which are free."""

    def __init__(
        self, backbone: Backbone, reuses: int, rng: np.random.Generator, cutter: Hand
    ) -> None:
        self._backbone, self._rng, self._cutter = backbone, rng, cutter
        self._ages = range(0, reuses * _REUSE_SPACING, _REUSE_SPACING)
        self._latest: deque[Future[Windows]] = deque(maxlen=self._ages[-1] + 1)

    def of(
        self, clip: Clip, batches: Iterable[Sequence[Example]], barred: Flags
    ) -> Iterator[Windows]:
        cuts = (
            self._cutter.start(Windows.cut, self._backbone, clip, each, barred, *self._rng.spawn(1))
            for each in batches
        )
        coming = deque(islice(cuts, self._cutter.lead))
        while coming:
            self._latest.appendleft(coming.popleft())
            for age in reversed(self._ages):  # so that the new batch has longest to be cut
                yield self._latest[age % len(self._latest)].result()
            coming.extend(islice(cuts, 1))
