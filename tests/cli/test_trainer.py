import csv
import sys
from pathlib import Path

import pytest
import soundfile
import torch
import wandb
import yaml

from lightning_ttt import FRN, BlendNet, PARCnet
from lightning_ttt.checkpoints import load_backbone
from lightning_ttt.cli import main
from tests.tracking.offline_run import OfflineRun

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
    with Path("runs/tune/reports/test/items.csv").open() as file:
        assert [float(row["regret"]) >= 0 for row in csv.DictReader(file)] == [True] * 3
    assert command("predict", "tune", f"--ckpt_path={resumed}") == 0
    written = sorted(Path("runs/tune").rglob("predictions/*.wav"))
    assert sorted(soundfile.info(path).frames for path in written) == [9600, 12000, 32160]


def test_a_misspelt_key_is_an_error(command, capsys):
    with pytest.raises(SystemExit):
        command("fit", "parcnet-compact", "--data.bach_size=2")
    assert "bach_size" in capsys.readouterr().err


def test_blendnets_recipe_trains_both_networks_and_resumes(command):
    options = ["--model.settings.width=8", "--data.chunk_seconds=1"]
    options.append("--trainer.callbacks.every_n_train_steps=2")
    assert command("fit", "blendnet", *options, "--trainer.max_steps=2") == 0
    (first,) = Path().rglob("last.ckpt")
    assert (
        command("fit", "blendnet", *options, "--trainer.max_steps=4", f"--ckpt_path={first}") == 0
    )
    (resumed,) = set(Path().rglob("last*.ckpt")) - {first}
    before, after = (BlendNet.load_from_checkpoint(path).backbone for path in (first, resumed))
    for causal in (True, False):
        assert not torch.equal(*(each.for_mode(causal).network.head for each in (before, after)))
    assert main(["conceal", "audio/a.wav", "-o", "out.wav", f"--model={resumed}"]) == 0


@pytest.mark.parametrize("recipe", ["block-replay", "packet-stream"])
def test_each_schedules_recipe_goes_on_top_of_the_tuning_one(command, recipe, capsys):
    options = ["--data.audio=audio/a.wav", "--model.backbone=parcnet", "--ttt.schedule.holdout=0.5"]
    assert command("predict", "tune", f"--config={RECIPES / recipe}.yaml", *options) == 0
    assert recipe.title().replace("-", "") in capsys.readouterr().out


@pytest.mark.usefixtures("offline_wandb")
def test_the_sweeps_command_logs_the_metric_that_it_optimises(command, tmp_path):
    sweep = yaml.safe_load((RECIPES / "sweep.yaml").read_text())
    values = {
        key: space.get("value", space.get("min") or space.get("values", [None])[0])
        for key, space in sweep["parameters"].items()
    }
    values["data.audio"] = "audio/a.wav"
    _, subcommand, _, tracked, _ = sweep["command"]
    options = [f"--{key}={value}" for key, value in values.items()]
    assert command(subcommand, "tune", tracked.replace("recipes", str(RECIPES)), *options) == 0
    wandb.finish()
    run = OfflineRun(tmp_path)
    assert any(sweep["metric"]["name"] in row and "test/regret_db" in row for row in run.rows)
    assert (
        run.config["ttt"]["init_args"]["schedule"]["init_args"]["lr"] == values["ttt.schedule.lr"]
    )
