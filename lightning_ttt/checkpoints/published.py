"""Translating the checkpoints that PARCnet's and FRN's authors publish."""

import re
from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from lightning_ttt.backbones import frn, parcnet

Weights = Mapping[str, Tensor]

# PARCnet's layers are numbered in one list, in which pooling and upsampling take a place too.
_PARCNET_NAMES = {
    **{rf"^body\.{2 * i}\.": f"encoder.{i}." for i in range(4)},
    **{rf"^body\.{8 + i}\.": f"bottleneck.{i}." for i in range(6)},
    **{rf"^body\.{15 + 2 * i}\.": f"decoder.{i}." for i in range(4)},
    r"in_conv\.(?=[a-z])": "skip.",
    r"\bconv_1\b": "first",
    r"\bconv_2\b": "second",
    r"in_conv": "narrow",
    r"conv_left": "value",
    r"conv_right": "gate",
    r"out_conv": "widen",
    r"out_prelu|out_activ": "activation",
    r"(value|gate)\.0": r"\1.activation",
    r"(first|second|narrow|widen)\.0|(value|gate)\.2": r"\1\2.conv",
    r"(first|second|narrow|widen)\.1|(value|gate)\.3": r"\1\2.norm",
    r"last_conv\.0": "head",
}
_FRN_NAMES = {
    r"to_patch_embedding\.1": "embed",
    r"mlp_blocks": "blocks",
    r"gamma_1": "lstm_gain",
    r"gamma_2": "mlp_gain",
    r"pre_affine": "lstm_norm",
    r"post_affine": "mlp_norm",
    r"\binter\b": "lstm",
    r"ff\.0\.net": "mlp",
    r"affine\.0": "norm",
    r"affine\.1": "project",
    r"alpha": "scale",
    r"beta": "shift",
    r"expand_dim": "to_mel",
    r"inv_mel": "to_bins",
    r"joiner\.0": "joiner.filters",
    r"joiner\.2": "joiner.mix",
}


def from_published(
    weights: Weights,
) -> tuple[str, parcnet.PARCnetSettings | frn.FRNSettings, Weights]:
    """The backbone's name, its settings and its weights under this project's names."""
    if "generator.last_conv.0.weight" in weights:
        return "parcnet", *_parcnet(weights)
    if "predictor.inv_mel.weight" in weights:
        return "frn", *_frn(weights)
    raise ValueError("it was not written by lightning_ttt, and is no published PARCnet or FRN")


def _rename(name: str, rules: Mapping[str, str]) -> str:
    for pattern, replacement in rules.items():
        name = re.sub(pattern, replacement, name)
    return f"network.{name}"


def _parcnet(published: Weights) -> tuple[parcnet.PARCnetSettings, Weights]:
    weights = {
        _rename(name.removeprefix("generator."), _PARCNET_NAMES): (
            tensor.unsqueeze(2) if tensor.ndim == 3 else tensor
        )
        for name, tensor in published.items()
        if name.startswith("generator.")
    }
    # With one tap, a transposed convolution is a plain one with its channel axes swapped.
    head = weights["network.head.weight"] = weights["network.head.weight"].transpose(0, 1)
    # The files state no rate or sizes, but the two releases name one layer differently.
    preset = "paper" if any("out_prelu" in name for name in published) else "is2"
    return replace(parcnet.PRESETS[preset], width=head.shape[1]), weights


def _frn(published: Weights) -> tuple[frn.FRNSettings, Weights]:
    weights = {}
    for name, tensor in published.items():
        if name.endswith(("alpha", "beta")):
            tensor = tensor.flatten()
        weights[_rename(name, _FRN_NAMES)] = tensor.squeeze(3) if tensor.ndim == 4 else tensor
    width, window = weights["network.encoder.embed.weight"].shape
    settings = replace(
        frn.PRESETS["published"],
        window=window,
        blocks=sum(name.endswith("lstm_gain") for name in weights),
        width=width,
        hidden=len(weights["network.encoder.blocks.0.mlp.0.weight"]),
        predictor_width=weights["network.predictor.to_mel.weight"].shape[1],
        predictor_layers=sum("predictor.lstm.weight_ih" in name for name in weights),
    )
    return settings, weights
