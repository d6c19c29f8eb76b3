"""BlendNet's network: residual convolutions over frames and frequency bands."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_ttt.dsp.convolution import can_compile, convolve_grid

_DILATIONS = (1, 2, 4, 8)
_SHARED_BANDS = 24  # those below 3 kHz, which audio of every rate has


def _matrix(rows: int, columns: int, scale: float = 1.0) -> nn.Parameter:
    """Every parameter is a matrix, so that Muon can optimise them all."""
    return nn.Parameter(torch.randn(rows, columns) * scale / columns**0.5)


class _Block(nn.Module):
    """Looks at neighbouring frames and bands, and at the frame as a whole."""

    def __init__(self, width: int, dilation: int, causal: bool) -> None:
        super().__init__()
        self._dilation, self._frames = dilation, 2 if causal else 3
        self.kernel = _matrix(width, self._frames * 3 * width, 0.7)
        self.overall = _matrix(width, width, 0.5)
        self.bias = _matrix(1, width, 0)

    def forward(self, state: Tensor, present: Tensor) -> Tensor:
        active = F.gelu(state) * present
        overall = F.linear(active[:, :, :_SHARED_BANDS].mean(2, True), self.overall, self.bias[0])
        return state + self._near(active) + overall

    def _near(self, active: Tensor) -> Tensor:
        if can_compile(active):
            arrays = active.contiguous().numpy(), self.kernel.numpy()
            return torch.from_numpy(convolve_grid(*arrays, self._dilation))
        kernel = self.kernel.view(len(self.kernel), self._frames, 3, -1).permute(0, 3, 1, 2)
        spacing = (1, self._dilation)
        near = F.conv2d(active.permute(0, 3, 1, 2), kernel, None, 1, spacing, spacing)
        return near.permute(0, 2, 3, 1)[:, : active.shape[1]]


class BandNetwork(nn.Module):
    """Maps features of each frame and band to outputs there, all zero before training.

    Args:
        features: Inputs for each frame and band.
        outputs: Outputs for each.
        bands: The most bands that it will be given.
        width: Channels.
        depth: Blocks.
        causal: If so, a frame's output depends on itself and ``depth`` earlier frames only.
    """

    def __init__(
        self, features: int, outputs: int, bands: int, width: int, depth: int, causal: bool
    ) -> None:
        super().__init__()
        self.entry = _matrix(width, features)
        self.band_embedding = _matrix(bands, width)
        self.blocks = nn.ModuleList(
            _Block(width, _DILATIONS[index % len(_DILATIONS)], causal) for index in range(depth)
        )
        self.head = _matrix(outputs, width, 0)

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        """From (batch, frames, bands, features), return (batch, frames, bands, outputs).

        ``present`` is (frames,). A frame where it is zero parts those on its two sides, so that
        gaps of any lengths can share one row.
        """
        state = F.linear(features, self.entry)
        state = state + self.band_embedding[: state.shape[2]].to(state.dtype)
        present = present[:, None, None].to(state.dtype)
        for block in self.blocks:
            state = block(state, present)
        # Gains near one must cancel finely, so the last layer is never in lower precision.
        with torch.autocast(state.device.type, enabled=False):
            return 0.3 * F.linear(F.gelu(state).to(self.head.dtype), self.head).float()
