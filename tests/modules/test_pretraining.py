from dataclasses import replace

import lightning as L
import numpy as np
import pytest
import torch

from lightning_ttt import (
    FRN,
    Folds,
    PacketLossDataModule,
    PARCnet,
    Pretraining,
    TTTCallback,
    conceal,
)
from tests.helpers import PACKET, QUIET_TRAINER, RATE, TINY_FRN, TINY_PARCNET, losses, voice

PUBLISHED_STYLE = Pretraining("radam", lr=0.01, plateau_factor=0.1)
MODULES = {
    "parcnet": lambda: PARCnet(TINY_PARCNET, Pretraining(lr=0.01)),
    "published parcnet": lambda: PARCnet(
        replace(
            TINY_PARCNET,
            waveform_loss="l1",
            spectral_weight=0.5,
            normalize=False,
            supervise_context=True,
        ),
        PUBLISHED_STYLE,
    ),
    "frn": lambda: FRN(TINY_FRN),
    "published frn": lambda: FRN(
        replace(TINY_FRN, whiten=False, loss="published", supervise_received=True), PUBLISHED_STYLE
    ),
}


@pytest.mark.parametrize("make", MODULES.values(), ids=MODULES)
def test_fit_lowers_the_loss_and_its_checkpoint_loads_everywhere(audio_folder, tmp_path, make):
    torch.manual_seed(0)
    module, data = make(), PacketLossDataModule(audio_folder, RATE, chunk_seconds=0.3, batch_size=2)
    batch = next(iter(data.train_dataloader()))
    before = module.pretraining_loss(batch).item()
    trainer = L.Trainer(max_epochs=6, check_val_every_n_epoch=3, **QUIET_TRAINER)
    trainer.fit(module, data)
    trainer.save_checkpoint(tmp_path / "fit.ckpt")
    models = (
        module,
        tmp_path / "fit.ckpt",
        type(module).load_from_checkpoint(tmp_path / "fit.ckpt"),
    )
    outputs = [
        conceal(voice(1), RATE, losses(50), PACKET, model=m, tune=False).audio for m in models
    ]
    assert all(np.array_equal(outputs[0], output) for output in outputs[1:])
    assert models[2].pretraining == module.pretraining
    assert module.pretraining_loss(batch).item() < before


@pytest.mark.parametrize("make", [PARCnet, FRN])
def test_default_modules_fit_and_tune_on_default_data(audio_folder, make):
    module, data = make(), PacketLossDataModule(audio_folder)
    L.Trainer(max_epochs=1, **QUIET_TRAINER).fit(module, data)
    callback = TTTCallback(Folds(steps=2, holdout=0.2))
    (scores,) = L.Trainer(callbacks=[callback], **QUIET_TRAINER).test(module, data, verbose=False)
    assert np.isfinite(list(scores.values())).all()
    assert [report.steps for report in callback.reports] == [2]
