"""The score that the holdout and the oracle share."""

import math

import numpy as np
import torch

from lightning_ttt.arrays import Samples
from lightning_ttt.backbones import Backbone
from lightning_ttt.backbones.playback import concealing
from lightning_ttt.packets import Clip


def decibels(error: float, zero_fill_error: float) -> float:
    """An error against that of zero fill. One that is not finite is worse than any other."""
    if not math.isfinite(error):
        return math.inf
    return 10 * math.log10(max(error / zero_fill_error, 1e-20))


def score_output(
    backbone: Backbone, clip: Clip, output: Samples, reference: Samples
) -> float | None:
    """The backbone's score for an output in the clip's real gaps; None if they hid only silence."""

    def error(fill: Samples) -> float:
        estimate = torch.from_numpy(np.where(clip.missing, fill, reference))
        with concealing(backbone):
            return float(backbone.error(estimate, torch.tensor(reference), clip.format))

    zero_fill_error = error(clip.audio)
    return decibels(error(output), zero_fill_error) if zero_fill_error else None
