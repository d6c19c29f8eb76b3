"""Play an RTP stream of 16-bit PCM (L16) through a Concealer."""

import select
import socket
import time
from collections.abc import Iterator

import numpy as np
from rtp import RTP

from lightning_ttt import Concealer

WRAP = 2**16  # sequence numbers have 16 bits


def in_order(
    udp: socket.socket, sample_rate: int, packet_size: int, delay: float
) -> Iterator[np.ndarray | None]:
    """Yield each packet ``delay`` seconds after its time, or None if it has not come by then."""
    waiting: dict[int, np.ndarray] = {}
    due_number, due_time = None, None
    while True:
        timeout = None if due_time is None else max(0.0, due_time - time.monotonic())
        if not select.select([udp], [], [], timeout)[0]:
            yield waiting.pop(due_number, None)
            due_number, due_time = (due_number + 1) % WRAP, due_time + packet_size / sample_rate
            continue
        try:
            packet = RTP().fromBytearray(bytearray(udp.recv(65536)))
        except (IndexError, ValueError):
            continue  # not RTP
        payload = packet.payload
        if packet.padding and payload:
            payload = payload[: -payload[-1]]
        if len(payload) != 2 * packet_size:
            continue
        if due_number is None:
            due_number, due_time = packet.sequenceNumber, time.monotonic() + delay
        # A number in the half of the circle behind us is late; of duplicates, the first stands.
        if (packet.sequenceNumber - due_number) % WRAP < WRAP // 2:
            waiting.setdefault(packet.sequenceNumber, np.frombuffer(payload, ">i2") / 32768)


def play(
    udp: socket.socket, stream: Concealer, sample_rate: int, packet_size: int, delay: float = 0.06
) -> Iterator[np.ndarray]:
    """Yield audio for the loudspeaker, one packet at a time and with no holes."""
    for packet in in_order(udp, sample_rate, packet_size, delay):
        yield stream.push(packet)
