"""The full-band recurrent network, FRN (Nguyen, Nguyen and Khong, 2023), on spectral frames."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks

from lightning_ttt.dsp.filter_bank import TAPS, filter_and_mix

MEL_BANDS = 64
_FEW_FRAMES = 4
_FILTERS_PER_PLANE = 16

LSTMState = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class FRNSizes:
    """The network's shape. It sees ``window // 2`` bins: all but DC.

    Attributes:
        sample_rate: The rate whose band the network covers. Audio of any rate is accepted.
        window: Samples in a frame at that rate.
        blocks: Encoder blocks.
        width: Channels of each encoder block.
        hidden: Hidden units of each block's MLP.
        predictor_width: Units of the predictor's LSTM.
        predictor_layers: Layers of the predictor's LSTM.
        dropout: In the MLPs, during pretraining.
    """

    sample_rate: int = 16000
    window: int = 320
    blocks: int = 3
    width: int = 192
    hidden: int = 384
    predictor_width: int = 32
    predictor_layers: int = 1
    dropout: float = 0.0


@dataclass(frozen=True)
class FRNState:
    """What the network remembers between calls. A call returns a new one and leaves this alone."""

    encoder: tuple[LSTMState, ...]
    predictor: LSTMState
    magnitude: Tensor  # of the last output frame, (batch, 1, bins)


def _run_lstm(lstm: nn.LSTM, x: Tensor, state: LSTMState | None) -> tuple[Tensor, LSTMState]:
    """Call the LSTM; for a few frames cell by cell, as its CPU kernel repacks every weight."""
    if state is None or x.shape[1] > _FEW_FRAMES or lstm.num_layers > 1:
        return lstm(x, state)
    hidden, cell, outputs = state[0][0], state[1][0], []
    weights = (lstm.weight_ih_l0, lstm.weight_hh_l0, lstm.bias_ih_l0, lstm.bias_hh_l0)
    for frame in x.unbind(1):
        hidden, cell = torch.lstm_cell(frame, (hidden, cell), *cast(tuple[Tensor, ...], weights))
        outputs.append(hidden)
    return torch.stack(outputs, dim=1), (hidden[None], cell[None])


class _AffineNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(width))
        self.shift = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.shift, x, self.scale)


class _EncoderBlock(nn.Module):
    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.lstm_norm = _AffineNorm(width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.lstm_gain = nn.Parameter(torch.full((width,), 1e-4))
        self.mlp_norm = _AffineNorm(width)
        self.mlp = nn.Sequential(
            nn.Linear(width, hidden),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(hidden, width),
            nn.Dropout(dropout),
        )
        self.mlp_gain = nn.Parameter(torch.full((width,), 1e-4))

    def forward(self, x: Tensor, state: LSTMState | None) -> tuple[Tensor, LSTMState]:
        x = self.lstm_norm(x)
        remembered, new_state = _run_lstm(self.lstm, x, state)
        x = self.mlp_norm(x + self.lstm_gain * remembered)
        return x + self.mlp_gain * self.mlp(x), new_state


class _Encoder(nn.Module):
    def __init__(self, bins: int, blocks: int, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.embed = nn.Linear(2 * bins, width)
        self.blocks = nn.ModuleList(_EncoderBlock(width, hidden, dropout) for _ in range(blocks))
        self.norm = _AffineNorm(width)
        self.project = nn.Linear(width, 2 * bins)

    def forward(
        self, frames: Tensor, states: tuple[LSTMState, ...] | None
    ) -> tuple[Tensor, tuple[LSTMState, ...]]:
        x = F.gelu(self.embed(frames.flatten(2)))
        new_states = []
        for index, block in enumerate(self.blocks):
            x, state = block(x, states[index] if states else None)
            new_states.append(state)
        return frames + self.project(self.norm(x)).view_as(frames), tuple(new_states)


class _Predictor(nn.Module):
    mel_filters: Tensor

    def __init__(self, bins: int, sample_rate: int, width: int, layers: int) -> None:
        super().__init__()
        filters = melscale_fbanks(
            bins + 1, 0, sample_rate / 2, MEL_BANDS, sample_rate, "slaney", "slaney"
        )
        self.register_buffer("mel_filters", filters[1:], persistent=False)
        self.lstm = nn.LSTM(MEL_BANDS, width, layers, batch_first=True)
        self.to_mel = nn.Linear(width, MEL_BANDS)
        self.to_bins = nn.Linear(MEL_BANDS, bins)

    def forward(self, previous: Tensor, state: LSTMState | None) -> tuple[Tensor, LSTMState]:
        x, new_state = _run_lstm(self.lstm, (previous @ self.mel_filters + 1e-8).log(), state)
        return self.to_bins(self.to_mel(x).exp()).abs(), new_state


class _Joiner(nn.Module):
    """Two grouped convolutions along frequency, written as one term for each input plane.

    The planes never meet before the last sum, so the encoder's two can be done for all frames at
    once, and only the predictor's has to wait for the previous output.
    """

    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.Conv1d(3, 3 * _FILTERS_PER_PLANE, TAPS, groups=3)
        self.mix = nn.Conv1d(3 * _FILTERS_PER_PLANE, 2, 1, groups=2)

    def term(self, index: int) -> Callable[[Tensor], Tensor]:
        """What maps input plane ``index``, (batch, frames, bins), to (batch, frames, 2, bins)."""
        own = slice(index * _FILTERS_PER_PLANE, (index + 1) * _FILTERS_PER_PLANE)
        filters, bias = self.filters.weight[own, 0], cast(Tensor, self.filters.bias)[own]
        mix = torch.block_diag(*self.mix.weight[..., 0])[:, own].contiguous()

        def apply(plane: Tensor) -> Tensor:
            padded = F.pad(plane, (TAPS // 2, TAPS // 2), mode="reflect")
            return filter_and_mix(padded, filters, bias, mix).movedim(0, 2)

        return apply


class FRNNetwork(nn.Module):
    """Repairs the spectral frames of zero-filled audio."""

    def __init__(self, sizes: FRNSizes) -> None:
        super().__init__()
        bins = sizes.window // 2
        self.encoder = _Encoder(bins, sizes.blocks, sizes.width, sizes.hidden, sizes.dropout)
        self.predictor = _Predictor(
            bins, sizes.sample_rate, sizes.predictor_width, sizes.predictor_layers
        )
        self.joiner = _Joiner()

    @torch.no_grad()
    def open_shortcuts(self) -> None:
        """Initialise for a short training run: the joiner and the blocks pass signal from step one.

        As published, the blocks start shut and the joiner scrambles the encoder's output, and
        undoing both takes longer than a CPU run has.
        """
        for name, gain in self.encoder.named_parameters():
            if name.endswith("_gain"):
                gain.fill_(0.5)
        # The encoder adds its input to its correction. A loud correction, passed on faintly, wins.
        self.encoder.norm.scale.fill_(3.0)
        filters, mix = self.joiner.filters, self.joiner.mix
        for conv in (filters, mix):
            nn.init.zeros_(cast(Tensor, conv.bias))
        mix.weight.mul_(0.1)
        for plane, first in enumerate((0, mix.weight.shape[1])):
            # The difference of a rectified signal and its rectified negative is linear.
            for offset, sign in enumerate((1, -1)):
                filters.weight[first + offset] = 0
                filters.weight[first + offset, 0, TAPS // 2] = sign
                mix.weight[plane, offset] = 0.1 * sign

    def forward(self, frames: Tensor, state: FRNState | None = None) -> tuple[Tensor, FRNState]:
        """Map (batch, frames, 2, bins), real and imaginary, to the same shape.

        Passing the returned state on continues the sequence, down to one frame a call.
        """
        encoded, encoder_state = self.encoder(frames, state.encoder if state else None)
        partial = frames + cast(Tensor, self.joiner.mix.bias)[:, None]
        *from_encoder, from_predictor = map(self.joiner.term, range(3))
        for term, plane in zip(from_encoder, encoded.unbind(2), strict=True):
            partial = partial + term(plane)

        first_state = state.predictor if state else None
        magnitudes = [state.magnitude if state else torch.zeros_like(frames[:, :1, 0])]
        outputs, predictor_state = [], first_state
        # Lower precision would convert every weight again for each frame.
        with torch.no_grad(), torch.autocast(frames.device.type, enabled=False):
            for frame in partial.split(1, dim=1):
                expected, predictor_state = self.predictor(magnitudes[-1], predictor_state)
                outputs.append(frame + from_predictor(expected))
                magnitudes.append(outputs[-1].abs().sum(2))
        assert predictor_state is not None
        new_state = FRNState(encoder_state, predictor_state, magnitudes[-1])
        if not torch.is_grad_enabled():
            return torch.cat(outputs, 1), new_state
        # With the fed-back frames known, one pass over the sequence gives the same output, and a
        # far cheaper backward pass. Gradients do not flow through the feedback.
        expected, _ = self.predictor(torch.cat(magnitudes[:-1], 1), first_state)
        return partial + from_predictor(expected), new_state
