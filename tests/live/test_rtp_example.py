import socket
from itertools import islice

import numpy as np
from rtp import RTP, Extension, PayloadType

from docs.examples.rtp_receiver import play
from lightning_ttt import Concealer, conceal
from tests.helpers import PACKET, RATE, tiny_parcnet, voice

PCM = (voice(0.24) * 2**15).astype(">i2").reshape(12, PACKET)
FIRST = 2**16 - 5  # so that the numbers wrap


def datagram(index, samples=None):
    payload = (PCM[index] if samples is None else samples).tobytes() + b"\0\0\0\4"
    return RTP(
        padding=True,
        payloadType=PayloadType.DYNAMIC_96,
        sequenceNumber=(FIRST + index) % 2**16,
        extension=Extension(headerExtension=bytearray(4)),
        payload=bytearray(payload),
    ).toBytes()


def test_wrapped_reordered_duplicate_and_late_packets_over_loopback():
    model = tiny_parcnet()
    with (
        socket.socket(type=socket.SOCK_DGRAM) as receiver,
        socket.socket(type=socket.SOCK_DGRAM) as sender,
        Concealer(RATE, PACKET, model, tune=False) as stream,
    ):
        receiver.bind(("127.0.0.1", 0))
        sender.connect(receiver.getsockname())
        for index in (0, 1, 2, 5, 4, 6):
            sender.send(datagram(index))
        sender.send(datagram(5, PCM[0]))  # a duplicate number
        sender.send(b"?")
        speaker = play(receiver, stream, RATE, PACKET, delay=0.5)
        heard = list(islice(speaker, 5))
        for index in (3, 7, 9, 10, 11):  # 3 is too late, and 8 never comes
            sender.send(datagram(index))
        heard += islice(speaker, 7)
    lost = np.isin(np.arange(12), (3, 8))
    expected = conceal(PCM.ravel() / 2**15, RATE, lost, PACKET, "causal", model, tune=False).audio
    np.testing.assert_allclose(np.concatenate(heard), expected, atol=1e-5)
