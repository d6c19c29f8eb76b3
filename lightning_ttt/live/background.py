"""The call's side of live tuning: a worker process, and a thread that talks to it.

The worker is a plain subprocess. ``multiprocessing`` would run the user's script a second time, or
fork a process that has threads.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import IO, cast

import cloudpickle
import torch

from lightning_ttt.backbones import Backbone
from lightning_ttt.live.messages import Failure, Setup, Update, Work
from lightning_ttt.packets import Clip, PacketFormat
from lightning_ttt.tuning import Report
from lightning_ttt.tuning.causal import CausalSchedule
from lightning_ttt.tuning.tuner import Snapshot

_logger = logging.getLogger(__name__)

_BACKLOG_BLOCKS = 4
_START_SECONDS = 60


class BackgroundTuner:
    """Passes packets to the worker and brings back weights. Only construction waits for it.

    Attributes:
        report: The worker's latest.
    """

    def __init__(
        self, schedule: CausalSchedule, backbone: Backbone, packet_format: PacketFormat, seed: int
    ) -> None:
        self.report = Report(type(schedule).__name__)
        self._block = schedule.block_packets(packet_format)
        self._backlog: deque[Clip] = deque(maxlen=_BACKLOG_BLOCKS * self._block)
        self._offered = 0
        self._weights: deque[Snapshot] = deque(maxlen=1)
        self._changed, self._ready = threading.Condition(), threading.Event()
        self._closing = False
        # cloudpickle, because a user's backbone may be defined where the worker cannot import it.
        setup = cloudpickle.dumps(Setup(schedule, backbone, packet_format, seed))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "lightning_ttt.live.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
        )
        self._thread = threading.Thread(target=self._serve, args=(setup,), daemon=True)
        self._thread.start()
        try:
            self._ready.wait(_START_SECONDS)
        except BaseException:
            self.close()
            raise

    def offer(self, packet: Clip) -> None:
        """Queue a packet. If the worker is far behind, the oldest one falls out."""
        with self._changed:
            self._backlog.append(packet)
            self._offered += 1
            if len(self._backlog) == self._block:
                self._changed.notify()

    def take_weights(self) -> Snapshot | None:
        """The holdout's newest choice, once."""
        return self._weights.pop() if self._weights else None

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._process.kill()
        # The garbage collector may close an abandoned stream from this very thread.
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _serve(self, setup: bytes) -> None:
        requests, replies = (
            cast(IO[bytes], x) for x in (self._process.stdin, self._process.stdout)
        )
        message: bytes | None = setup
        try:
            while message:
                requests.write(message)
                requests.flush()
                reply: Update | Failure = pickle.load(replies)
                if isinstance(reply, Failure):
                    return self._fail(reply.reason)
                if reply.weights:
                    self._weights.append({k: torch.from_numpy(v) for k, v in reply.weights.items()})
                self.report = reply.report
                self._ready.set()
                message = self._next_work()
        except (OSError, EOFError, pickle.UnpicklingError):
            self._process.kill()
            if not self._closing:
                self._fail(f"its process ended with code {self._process.wait()}")
        finally:
            self._process.kill()
            with suppress(BrokenPipeError), self._process:  # closes the pipes, and waits
                self._ready.set()

    def _next_work(self) -> bytes | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closing or len(self._backlog) >= self._block)
            if self._closing:
                return None
            packets, dropped = list(self._backlog), self._offered - len(self._backlog)
            self._backlog.clear()
            self._offered = 0
        return pickle.dumps(Work(Clip.joined(packets), dropped))

    def _fail(self, reason: str) -> None:
        note = f"tuning stopped, and the stream goes on with its last good weights: {reason}"
        self.report = replace(self.report, note=note)
        _logger.warning(note)
