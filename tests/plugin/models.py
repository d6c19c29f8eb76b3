"""A project that knows nothing of audio: it fills in masked values of points on a plane."""

import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader

from tests.helpers import QUIET_TRAINER


def points(count=5, rows=16, seed=0):
    """Items that each lie on a plane of their own."""
    generator = torch.Generator().manual_seed(seed)
    return [
        torch.randn(rows, 2, generator=generator) @ torch.randn(2, 6, generator=generator) + 1
        for _ in range(count)
    ]


def loader(items=None):
    return DataLoader(points() if items is None else items)


def trainer_with(*callbacks, package=L, **options):
    return package.Trainer(callbacks=list(callbacks), **(QUIET_TRAINER | options))


class Filling:
    """Mixed into either package's LightningModule."""

    def __init__(self):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.network = nn.Sequential(
                nn.Linear(6, 16), nn.LayerNorm(16), nn.Dropout(0.5), nn.Linear(16, 6)
            )

    def forward(self, batch):
        return self.network(batch)

    def error(self, batch):
        return (self(batch) - batch).square().mean()

    def predict_step(self, batch, batch_idx=0, dataloader_idx=0):
        return self(batch)

    def test_step(self, batch, batch_idx=0, dataloader_idx=0):
        self.log("error", self.error(batch), batch_size=1)

    validation_step = test_step

    def training_step(self, batch):
        self.log("train_error", error := self.error(batch), batch_size=1)
        return error

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


class Uneditable(Filling, L.LightningModule):
    pass


class Plain(Uneditable):
    def ttt_loss(self, batch):
        rows = batch[:, :8]
        return (self(rows * (torch.rand_like(rows) > 0.1)) - rows).square().mean()


class Scored(Plain):
    def ttt_holdout(self, batch):
        return self.error(batch[:, 8:12])

    def ttt_oracle(self, batch):
        return self.error(batch[:, 12:] + 0.01 * torch.randn_like(batch[:, 12:]))
