"""Muon (Jordan and others, 2024): momentum, with each matrix's update made nearly orthogonal.

Torch's own always works in bfloat16. Most processors only emulate that, and there it takes as long
as BlendNet's backward pass.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, optim

# The published quintic. Five rounds take singular values from 0.002 and up to about one.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315
_ROUNDS = 5
_ADAM_RMS = 0.2  # updates are as large as Adam's, so that the same learning rates serve


def _orthogonalised(matrices: Tensor) -> Tensor:
    """(count, rows, columns), with the same singular vectors and singular values near one."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-7)
    for _ in range(_ROUNDS):
        gram = matrices @ matrices.mT
        polynomial = gram.baddbmm(gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        matrices = matrices.baddbmm(polynomial, matrices, beta=_LINEAR)
    return matrices


class Muon(optim.Optimizer):
    """For matrices only, with Nesterov's momentum and decoupled weight decay."""

    def __init__(
        self, params: Iterable[Tensor], lr: float, momentum: float = 0.9, weight_decay: float = 0.0
    ) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.ndim != 2:
                    shape = tuple(parameter.shape)
                    raise ValueError(f"Muon tunes only matrices, not a parameter of shape {shape}")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = torch.enable_grad()(closure)() if closure else None
        for group in self.param_groups:
            alike = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    alike[parameter.shape, parameter.device].append(parameter)
            for parameters in alike.values():
                self._move(parameters, group["lr"], group["momentum"], group["weight_decay"])
        return loss

    @torch.no_grad()
    def _move(self, parameters: list[Any], lr: float, momentum: float, decay: float) -> None:
        """Parameters of one shape, as one batch."""
        directions = []
        for parameter in parameters:
            state = self.state[parameter]
            if not state:
                state["momentum_buffer"] = torch.zeros_like(parameter)
            average = state["momentum_buffer"].lerp_(parameter.grad, 1 - momentum)
            directions.append(parameter.grad.lerp(average, momentum))
        updates = _orthogonalised(torch.stack(directions).float())
        size = lr * _ADAM_RMS * max(updates.shape[1:]) ** 0.5
        for parameter, update in zip(parameters, updates, strict=True):
            parameter.mul_(1 - lr * decay).sub_(update, alpha=size)
