"""Turning the ``model`` and ``tune`` that a user names into a backbone and a schedule."""

from dataclasses import replace
from pathlib import Path

from torch import nn

from lightning_ttt.backbones import Backbone
from lightning_ttt.checkpoints import load_backbone
from lightning_ttt.tuning import BlockReplay, Folds, Schedule

DEFAULT_MODEL = "blendnet"

Model = str | Path | nn.Module


def choose_backbone(model: Model) -> Backbone:
    if isinstance(model, str | Path):
        return load_backbone(model)
    backbone = getattr(model, "backbone", None)
    for candidate in (model, backbone):
        if isinstance(candidate, Backbone):
            return candidate
    raise TypeError(
        "model must be the name of shipped weights, a checkpoint's path, a module such as "
        f"BlendNet, or a Backbone, not {type(model).__name__}"
    )


def choose_schedule(
    tune: bool | Schedule, causal: bool, budget: float | None = None
) -> Schedule | None:
    if budget is not None:
        if not (schedule := choose_schedule(tune, causal)):
            raise ValueError("a time budget is for tuning, which is turned off")
        return replace(schedule, budget=budget)
    if isinstance(tune, Schedule):
        if causal and not tune.causal:
            raise ValueError(
                f"this {type(tune).__name__} uses later packets, so it is not causal: choose "
                "BlockReplay() or PacketStream(), or conceal a whole recording in offline mode"
            )
        return tune
    if tune not in (True, False):
        raise TypeError(f"tune must be True, False or a schedule such as Folds(), not {tune!r}")
    if not tune:
        return None
    return BlockReplay() if causal else Folds()
