"""The core of tuning: which parameters move, one step, and snapshots."""

import math
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial

import torch
from torch import Tensor, nn, optim

from lightning_ttt.tuning.muon import Muon

Snapshot = dict[str, Tensor]
OptimizerFactory = Callable[..., optim.Optimizer]

OPTIMIZERS: dict[str, OptimizerFactory] = {
    "adam": partial(optim.Adam, betas=(0.9, 0.99), fused=True),
    "adamw": partial(optim.AdamW, betas=(0.9, 0.99), fused=True),
    "muon": Muon,
    "radam": optim.RAdam,
    "sgd": partial(optim.SGD, momentum=0.9),
}


def select_parameters(module: nn.Module, which: str | Sequence[str]) -> dict[str, nn.Parameter]:
    """Parameters by name: ``"all"``, ``"norm"``, or patterns such as ``"*.decoder.*"``.

    A pattern without wildcards names a layer or a parameter, by any whole parts of its path.
    """
    named = dict(module.named_parameters())
    if not named:
        raise ValueError(f"{type(module).__name__} has no parameters to tune")
    chosen: set[str] = set()
    for pattern in [which] if isinstance(which, str) else which:
        matches = {name for name in named if _matches(module, name, pattern)}
        if not matches:
            layers = sorted({".".join(name.split(".")[:2]) for name in named})
            raise ValueError(f"no parameter matches {pattern!r}; names start with {layers}")
        chosen |= matches
    return {name: parameter for name, parameter in named.items() if name in chosen}


def _matches(module: nn.Module, name: str, pattern: str) -> bool:
    if pattern == "norm":
        # torch has no common base for them, but all are called so: BatchNorm1d, LayerNorm, ...
        return "Norm" in type(module.get_submodule(name.rpartition(".")[0])).__name__
    paths = (name, name.replace("_orig_mod.", ""))  # torch.compile adds that part
    return pattern == "all" or any(fnmatchcase(f".{path}.", f"*.{pattern}.*") for path in paths)


def take_snapshot(module: nn.Module) -> Snapshot:
    return {name: parameter.detach().clone() for name, parameter in module.named_parameters()}


@torch.no_grad()
def load_snapshot(module: nn.Module, snapshot: Snapshot) -> None:
    for name, parameter in module.named_parameters():
        if name in snapshot:
            parameter.copy_(snapshot[name])


class Tuner:
    """Takes gradient steps on a module, in place.

    Attributes:
        steps: Steps taken.
        nonfinite_steps: Steps dropped because the loss or the gradient was not finite.
    """

    def __init__(
        self,
        module: nn.Module,
        parameters: str | Sequence[str],
        optimizer: str | OptimizerFactory,
        lr: float,
        clip_norm: float | None = 1.0,
    ) -> None:
        self._lr, self._clip_norm = lr, clip_norm
        self._parameters = select_parameters(module, parameters)
        module.requires_grad_(False)
        for parameter in self._parameters.values():
            parameter.requires_grad_(True)
        factory = OPTIMIZERS[optimizer] if isinstance(optimizer, str) else optimizer
        self._optimizer = factory(list(self._parameters.values()), lr=lr)
        self.steps = self.nonfinite_steps = 0

    def step(self, loss: Tensor, lr_scale: float = 1.0) -> float:
        """Descend on ``loss``, unless it or its clipped gradient is not finite. Return it."""
        loss.backward()
        value, norm = loss.item(), 0.0
        if self._clip_norm:
            parameters = self._parameters.values()
            norm = float(nn.utils.clip_grad_norm_(parameters, self._clip_norm, foreach=True))
        if math.isfinite(value) and math.isfinite(norm):
            for group in self._optimizer.param_groups:
                group["lr"] = self._lr * lr_scale
            self._optimizer.step()
            self.steps += 1
        else:
            self.nonfinite_steps += 1
        self._optimizer.zero_grad()
        return value

    @torch.no_grad()
    def blended(self, average: Snapshot, share: float) -> Snapshot:
        """A new snapshot, that share of the way from ``average`` to the tuned parameters."""
        return {name: average[name].lerp(own, share) for name, own in self._parameters.items()}

    def snapshot(self) -> Snapshot:
        """A copy of the tuned parameters."""
        return {name: parameter.detach().clone() for name, parameter in self._parameters.items()}

    def is_finite(self) -> bool:
        return math.isfinite(
            nn.utils.get_total_norm([p.detach() for p in self._parameters.values()], foreach=True)
        )

    @torch.no_grad()
    def load(self, snapshot: Mapping[str, Tensor]) -> None:
        for name, parameter in self._parameters.items():
            parameter.copy_(snapshot[name])

    def restore(self, snapshot: Mapping[str, Tensor]) -> None:
        """Go back to a snapshot, and forget the momentum that led away from it."""
        self.load(snapshot)
        self._optimizer.state.clear()
