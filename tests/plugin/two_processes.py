"""Run by test_ddp.py, as ``python -m ... DEVICES FOLDER``. Prints what the first process sees."""

import json
import sys

import torch

from lightning_ttt import ConcealmentModule, Folds, PacketLossDataModule, TTTCallback
from tests.helpers import Repeater
from tests.plugin.models import Scored, loader, trainer_with


def measure(devices, folder):
    found = {}
    data = PacketLossDataModule(folder, test_share=1)
    runs = {
        "any": (Scored(), None, {"dataloaders": loader()}),
        "audio": (ConcealmentModule(Repeater()), Folds(holdout=0.2), {"datamodule": data}),
    }
    for name, (module, schedule, source) in runs.items():
        callback = TTTCallback(schedule, report_dir=f"{folder}/../{name}-{devices}")
        trainer = trainer_with(callback, devices=devices, strategy="ddp" if devices > 1 else "auto")
        (scores,) = trainer.test(module, verbose=False, **source)
        scores.pop("error", None)  # the module's own logging is its own affair
        tested = [report.holdout for report in callback.reports]
        trainer.predict(module, **source)
        found[name] = [scores, tested, [report.holdout for report in callback.reports]]
    return found if trainer.is_global_zero else None


if __name__ == "__main__":
    torch.set_num_threads(1)
    if found := measure(int(sys.argv[1]), sys.argv[2]):
        print(json.dumps(found))
