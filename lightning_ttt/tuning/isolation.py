"""Borrowing a module that cannot be copied, and giving it back as it was.

A deep copy of a compiled module still runs the original, and some modules cannot be copied at all.
So the module's tensors are exchanged for stand-ins instead, and its own are never written to.
"""

import copy
import random
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_MODULE_INTERNALS = frozenset(vars(nn.Module()))
# Larger containers hold collected outputs, not a cached window or a recurrent state.
_LARGEST_CACHE = 32


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Draw from global generators that start from ``seed``, and then put them back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index or 0])
    states = [generator.get_state() for generator in generators]
    try:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        for generator in generators:
            generator.manual_seed(seed)
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


def allow_backward(layer: nn.RNNBase) -> None:
    """cuDNN has no backward pass in evaluation mode. Without dropout the modes agree."""
    layer.dropout = 0.0
    layer.train().flatten_parameters()


class StandIns:
    """Parameters to use in place of a module's own. Tied ones stay tied.

    Those in ``tuned`` are copies. The others share their memory with the originals, unless those
    were made in inference mode, where no gradient could pass through them.
    """

    def __init__(self, module: nn.Module, tuned: Collection[nn.Parameter]) -> None:
        copied, made = set(map(id, tuned)), {}
        for own in module.parameters():
            values = own.detach()
            needs_copy = id(own) in copied or own.is_inference()
            made[id(own)] = nn.Parameter(values.clone() if needs_copy else values, False)
        self._slots = [
            (layer, name, own, made[id(own)])
            for layer in module.modules()
            for name, own in layer.named_parameters(recurse=False, remove_duplicate=False)
        ]

    def install(self) -> None:
        for layer, name, _, stand_in in self._slots:
            setattr(layer, name, stand_in)

    def withdraw(self) -> None:
        for layer, name, own, _ in self._slots:
            setattr(layer, name, own)


@contextmanager
def scratch_state(module: nn.Module) -> Iterator[None]:
    """Give the module copies of its buffers and cached tensors, then discard what became of them.

    Modes are put back too. Enter it outside inference mode, so that the copies are usable.
    """
    layers = list(module.modules())
    modes = [layer.training for layer in layers]
    dropouts = [(layer, layer.dropout) for layer in layers if isinstance(layer, nn.RNNBase)]
    saved = [dict(_state_of(layer)) for layer in layers]
    try:
        for layer, state in zip(layers, saved, strict=True):
            for name, value in state.items():
                if value is not None:
                    setattr(layer, name, copy_of(value))
        for recurrent, _ in dropouts:
            allow_backward(recurrent)
        yield
    finally:
        for layer, mode, state in zip(layers, modes, saved, strict=True):
            if layer.training != mode:
                layer.training = mode
            for name, value in state.items():
                if value is not None or _holds_tensors(getattr(layer, name, None)):
                    setattr(layer, name, value)
        for recurrent, dropout in dropouts:
            recurrent.dropout = dropout


def _state_of(layer: nn.Module) -> Iterator[tuple[str, Any]]:
    """Its buffers, and the attributes that hold tensors or, being None, may come to."""
    yield from layer.named_buffers(recurse=False, remove_duplicate=False)
    attributes = vars(layer)
    for name in attributes.keys() - _MODULE_INTERNALS:
        if attributes[name] is None or _holds_tensors(attributes[name]):
            yield name, attributes[name]


def _holds_tensors(value: Any) -> bool:
    if type(value) in (list, tuple, dict) and len(value) <= _LARGEST_CACHE:
        return any(map(_holds_tensors, value.values() if type(value) is dict else value))
    return isinstance(value, Tensor) and not isinstance(value, nn.Parameter)


class _CopyingValues(TorchFunctionMode):
    """Left to itself, ``deepcopy`` copies all that a slice was cut from, and refuses a result."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def copy_of(value: Any) -> Any:
    """A deep copy of any structure, whose tensors are ordinary if made outside inference mode."""
    if isinstance(value, Tensor):
        return value.detach().clone()
    with _CopyingValues():
        return copy.deepcopy(value)
