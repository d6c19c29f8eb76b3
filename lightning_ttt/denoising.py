"""Denoising speech: a recording, or a stream."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from lightning_ttt.arrays import Doubles, Flags, Samples
from lightning_ttt.noise.channel import ChannelStream, Method
from lightning_ttt.noise.settings import Estimator, NoiseSettings
from lightning_ttt.packets import Clip, PacketFormat
from lightning_ttt.user_audio import Array, Mode, is_causal, like, to_numpy, to_samples


@dataclass(frozen=True)
class NoiseEstimate:
    """What the denoiser makes of a recording.

    The last three are (frames, bins), or (channels, frames, bins) if the audio has channels. Powers
    are scaled so that white noise has the variance of its samples in every bin.

    Attributes:
        seconds: (frames,) the centre of each frame.
        hertz: (bins,) the frequency of each bin.
        power: The audio's.
        noise: The estimated power of the noise.
        absence: The probability that there is no speech.
    """

    seconds: Doubles
    hertz: Doubles
    power: Samples
    noise: Samples
    absence: Samples


def _method(sample_rate: int, estimator: Estimator, settings: NoiseSettings | None) -> Method:
    return Method(PacketFormat(sample_rate, 1).sample_rate, estimator, settings or NoiseSettings())


def _checked(
    audio: Any, sample_rate: int, lost: ArrayLike | Tensor | None, packet_size: int | None
) -> tuple[Samples, Flags]:
    """(channels, time) finite samples, and a flag for each that was lost."""
    samples = to_samples(audio)
    if lost is None:
        if not np.isfinite(samples).all():
            raise ValueError("the audio holds NaN or infinite samples")
        return samples, np.zeros(samples.shape[1], bool)
    if packet_size is None:
        raise ValueError("with lost, also give packet_size")
    clip = Clip.received(samples, to_numpy(lost), PacketFormat(sample_rate, packet_size))
    return np.where(np.isfinite(samples), samples, clip.audio), clip.missing


def denoise(
    audio: Array,
    sample_rate: int,
    estimator: Estimator = "cnpe",
    mode: Mode = "offline",
    lost: ArrayLike | Tensor | None = None,
    packet_size: int | None = None,
    settings: NoiseSettings | None = None,
) -> Array:
    """Suppress background noise in speech.

    Args:
        audio: (time,) or (channels, time), NumPy or torch. Channels are treated separately.
        sample_rate: In Hz.
        estimator: Minimum statistics (``"ms"``), soft decision (``"sd"``) or both (``"cnpe"``).
        mode: ``"offline"`` tracks the noise in both directions; ``"causal"`` is as in a stream.
        lost: One flag per packet. Whatever fills those packets is denoised, but never learnt from.
        packet_size: In samples, if ``lost`` is given.
        settings: By default, those that measure best.

    Returns:
        The audio, in the shape and type that it came in.

    Example:
        >>> hiss = np.random.default_rng(0).normal(0, 0.01, 16000)
        >>> bool(denoise(hiss, 8000).std() < 0.002)
        True
    """
    method, causal = _method(sample_rate, estimator, settings), is_causal(mode)
    samples, missing = _checked(audio, sample_rate, lost, packet_size)
    return like(audio, np.stack([method.denoised(each, missing, causal) for each in samples]))


def estimate_noise(
    audio: NDArray[Any] | Tensor,
    sample_rate: int,
    estimator: Estimator = "cnpe",
    mode: Mode = "offline",
    lost: ArrayLike | Tensor | None = None,
    packet_size: int | None = None,
    settings: NoiseSettings | None = None,
) -> NoiseEstimate:
    """The noise power and the speech absence probability that :func:`denoise` would use."""
    method, causal = _method(sample_rate, estimator, settings), is_causal(mode)
    samples, missing = _checked(audio, sample_rate, lost, packet_size)

    def of_channel(channel: Samples) -> Samples:
        pieces = method.pieces(channel, missing, causal)
        return np.concatenate([(power, v.noise, v.absence) for _, power, v in pieces], axis=1)

    found = np.stack([of_channel(channel) for channel in samples], axis=1)
    seconds = np.arange(found.shape[2]) * method.hop / sample_rate
    hertz = np.linspace(0, sample_rate / 2, method.hop + 1)
    return NoiseEstimate(seconds, hertz, *(found[:, 0] if np.ndim(audio) == 1 else found))


class Denoiser:
    """Denoises a stream. Its output is that of ``denoise(mode="causal")``, ``latency`` later.

    Args:
        sample_rate: In Hz.
        estimator: As in :func:`denoise`.
        channels: Pieces are (channels, time), or (time,) for one channel.
        settings: As in :func:`denoise`.

    Attributes:
        latency: In samples: one short of a frame, which lasts 32 ms by default.

    Example:
        >>> stream = Denoiser(8000)
        >>> stream.push(np.zeros(100)).shape, stream.latency
        ((100,), 255)
    """

    def __init__(
        self,
        sample_rate: int,
        estimator: Estimator = "cnpe",
        channels: int = 1,
        settings: NoiseSettings | None = None,
    ) -> None:
        if channels < 1:
            raise ValueError(f"channels must be at least 1, not {channels}")
        self._method = method = _method(sample_rate, estimator, settings)
        self._streams = [ChannelStream(method) for _ in range(channels)]
        self.latency = self._streams[0].latency
        # Load the compiled loops now, so that the first frame is not late.
        ChannelStream(method).process(np.ones(method.hop, np.float32), np.zeros(method.hop, bool))

    def push(self, audio: Array, lost: bool | Flags = False) -> Array:
        """Take any number of samples, and return as many.

        ``lost`` marks them, or some of them, as filled in. Those are never learnt from.
        """
        samples, _ = _checked(audio, self._method.sample_rate, None, None)
        if len(samples) != len(self._streams):
            raise ValueError(f"expected {len(self._streams)} channel(s), not {len(samples)}")
        missing = np.broadcast_to(np.asarray(lost, bool), samples.shape[1])
        pairs = zip(self._streams, samples, strict=True)
        return like(audio, np.stack([stream.process(each, missing) for stream, each in pairs]))

    @property
    def noise(self) -> Samples | None:
        """(channels, bins) the latest frame's noise power, or None before the first."""
        return self._latest("noise")

    @property
    def absence(self) -> Samples | None:
        """(channels, bins) its probability that there is no speech, or None before the first."""
        return self._latest("absence")

    def _latest(self, name: Literal["noise", "absence"]) -> Samples | None:
        rows = [getattr(stream.verdict, name)[-1] for stream in self._streams if stream.verdict]
        return np.stack(rows) if rows else None
