"""Questions about a Trainer, which may come from ``lightning`` or from ``pytorch_lightning``."""

from collections.abc import Mapping
from typing import Any

import lightning as L
from torch.utils.data import DataLoader, DistributedSampler


def is_kind(thing: object, *class_names: str) -> bool:
    """Like ``isinstance``, but by name: the two packages have separate copies of each class."""
    return any(kind.__name__ in class_names for kind in type(thing).__mro__)


def _loader(trainer: L.Trainer, index: int) -> Any:
    if trainer.predicting:
        loaders: Any = trainer.predict_dataloaders
    else:
        loaders = trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders
    if isinstance(loaders, Mapping):
        return list(loaders.values())[index]
    several = isinstance(loaders, list | tuple) and isinstance(loaders[0], DataLoader)
    return loaders[index] if several else loaders


def item_number(trainer: L.Trainer, dataloader_idx: int, batch_idx: int, index: int) -> int | None:
    """An item's place in its data set; None if it is a repeat that evens out the processes."""
    loader = _loader(trainer, dataloader_idx)
    # In predict, Lightning moves the batch size into a batch sampler.
    size = getattr(getattr(loader, "batch_sampler", None), "batch_size", 1)
    number = (batch_idx * size + index) * trainer.world_size + trainer.global_rank
    sampler = getattr(loader, "sampler", None)
    padded = isinstance(sampler, DistributedSampler) and number >= len(sampler.dataset)  # type: ignore[arg-type]
    return None if padded else number
