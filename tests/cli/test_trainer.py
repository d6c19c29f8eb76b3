import csv
import sys
from pathlib import Path

import pytest
import soundfile
import torch

from lightning_ttt import FRN, PARCnet
from lightning_ttt.checkpoints import load_backbone
from lightning_ttt.cli import main

RECIPES = Path(__file__).parents[2] / "recipes"


@pytest.fixture
def command(audio_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(subcommand, recipe, *options):
        arguments = [subcommand, f"--config={RECIPES / recipe}.yaml", "--data.audio=audio"]
        arguments += ["--trainer.precision=32-true", "--trainer.accelerator=cpu", *options]
        monkeypatch.setattr(sys, "argv", ["lightning-ttt", *arguments])
        return main()

    return run


def fit(command, recipe, *options):
    brief = ["--trainer.limit_train_batches=2", "--trainer.check_val_every_n_epoch=1"]
    assert command("fit", recipe, "--data.batch_size=2", *brief, *options) == 0
    return sorted(Path().rglob("last*.ckpt"))[-1]


@pytest.mark.parametrize(
    ("recipe", "kind", "preset"),
    [
        ("parcnet-compact", PARCnet, "compact"),
        ("parcnet-paper", PARCnet, "paper"),
        ("parcnet-is2", PARCnet, "is2"),
        ("frn-small", FRN, "small"),
        ("frn-published", FRN, "published"),
    ],
)
def test_each_recipe_writes_a_checkpoint_that_python_reads(command, recipe, kind, preset):
    checkpoint = fit(command, recipe, "--trainer.max_epochs=1", "--data.chunk_seconds=0.3")
    module = kind.load_from_checkpoint(checkpoint)
    assert module.backbone.settings == kind(preset).backbone.settings
    assert main(["export", str(checkpoint), "-o", "model.safetensors"]) == 0
    torch.testing.assert_close(
        load_backbone("model.safetensors").state_dict(), module.backbone.state_dict()
    )


def test_fit_resumes_then_test_and_predict_tune(command):
    first = fit(command, "parcnet-compact", "--trainer.max_epochs=1", "--model.settings.width=2")
    resumed = fit(command, "parcnet-compact", "--trainer.max_epochs=2", f"--ckpt_path={first}")
    assert torch.load(resumed, weights_only=True)["global_step"] == 4
    assert command("test", "tune", f"--ckpt_path={resumed}") == 0
    with next(Path("runs/tune").rglob("metrics.csv")).open() as file:
        (row,) = csv.DictReader(file)
    assert float(row["test/regret_db"]) >= 0
    assert command("predict", "tune", f"--ckpt_path={resumed}") == 0
    written = sorted(Path("runs/tune").rglob("*.wav"))
    assert sorted(soundfile.info(path).frames for path in written) == [9600, 12000, 32160]


def test_a_misspelt_key_is_an_error(command, capsys):
    with pytest.raises(SystemExit):
        command("fit", "parcnet-compact", "--data.bach_size=2")
    assert "bach_size" in capsys.readouterr().err
