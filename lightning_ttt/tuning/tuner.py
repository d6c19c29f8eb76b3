"""The core of tuning: which parameters move, one step, and snapshots."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import partial

import torch
from torch import Tensor, nn, optim

Snapshot = dict[str, Tensor]
OptimizerFactory = Callable[..., optim.Optimizer]

OPTIMIZERS: dict[str, OptimizerFactory] = {
    "adam": partial(optim.Adam, betas=(0.9, 0.99), fused=True),
    "adamw": partial(optim.AdamW, betas=(0.9, 0.99), fused=True),
    "radam": optim.RAdam,
    "sgd": partial(optim.SGD, momentum=0.9),
}
_CLIP_NORM = 1.0


def select_parameters(module: nn.Module, which: str | Sequence[str]) -> dict[str, nn.Parameter]:
    """Parameters by name: ``"all"``, ``"norm"``, or patterns such as ``"*.decoder.*"``.

    A pattern without wildcards names a layer or a parameter, by any whole parts of its path.
    """
    named = dict(module.named_parameters())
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
    return pattern == "all" or fnmatchcase(f".{name}.", f"*.{pattern}.*")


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
    ) -> None:
        self._module, self._lr = module, lr
        self._parameters = select_parameters(module, parameters)
        module.requires_grad_(False)
        for parameter in self._parameters.values():
            parameter.requires_grad_(True)
        factory = OPTIMIZERS[optimizer] if isinstance(optimizer, str) else optimizer
        self._optimizer = factory(list(self._parameters.values()), lr=lr)
        self.steps = self.nonfinite_steps = 0

    def step(self, loss: Tensor, lr_scale: float = 1.0) -> None:
        """Descend on ``loss``, unless it or its gradient is not finite."""
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self._parameters.values(), _CLIP_NORM, foreach=True)
        if loss.isfinite() and norm.isfinite():
            for group in self._optimizer.param_groups:
                group["lr"] = self._lr * lr_scale
            self._optimizer.step()
            self.steps += 1
        else:
            self.nonfinite_steps += 1
        self._optimizer.zero_grad()

    @torch.no_grad()
    def blend_into(self, average: nn.Module, share: float) -> None:
        """Move a copy of the module that share of the way towards the tuned weights."""
        for name, parameter in average.named_parameters():
            if name in self._parameters:
                parameter.lerp_(self._parameters[name], share)

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot, and forget the momentum that led away from it."""
        load_snapshot(self._module, snapshot)
        self._optimizer.state.clear()
