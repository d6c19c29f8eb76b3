"""The process that tunes beside a live call. It ends when its standard input does."""

import os
import pickle
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np

from lightning_ttt.live.messages import Failure, Setup, Update, Work
from lightning_ttt.tuning import Report
from lightning_ttt.tuning.causal import Learner

_CURVE_POINTS = 200


def updates(requests: IO[bytes]) -> Iterator[Update]:
    """One reply for each request."""
    setup: Setup = pickle.load(requests)
    report, block = (
        Report(type(setup.schedule).__name__),
        setup.schedule.block_packets(setup.format),
    )
    learner = Learner(setup.schedule, setup.backbone, report, np.random.default_rng(setup.seed))
    yield Update(report, {})
    while True:
        work: Work = pickle.load(requests)
        began, chosen_step = time.perf_counter(), report.chosen_step
        # However much has piled up, only the latest block gets steps. The rest becomes history.
        late = len(work.clip.lost) - block
        learner.observe(work.clip, follows_on=not work.dropped, newest=block)
        learner.learn()
        report.skipped_packets += work.dropped + late
        report.seconds += time.perf_counter() - began
        del report.losses[:-_CURVE_POINTS], report.holdout[:-_CURVE_POINTS]
        chosen = setup.backbone.named_parameters() if report.chosen_step != chosen_step else ()
        yield Update(report, {name: weight.numpy(force=True) for name, weight in chosen})


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the call's to handle
    if sys.platform != "win32":
        os.nice(10)  # on a busy machine, the call goes first
    # Whatever the model prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def reply(message: Update | Failure) -> None:
        pickle.dump(message, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()

    with suppress(BrokenPipeError), replies:
        try:
            for update in updates(sys.stdin.buffer):
                reply(update)
        except Exception as error:
            reply(Failure(f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    main()
