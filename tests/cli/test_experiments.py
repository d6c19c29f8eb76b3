import csv
from pathlib import Path

import pytest
import soundfile
import torch

from lightning_ttt.checkpoints import save_backbone
from lightning_ttt.cli import main
from lightning_ttt.experiments.plain import PlainPARCnet, frame_by_frame
from tests.helpers import RATE, syllables, tiny_frn, tiny_parcnet, voice

RECIPES = Path(__file__).parents[2] / "recipes"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("speech").mkdir()
    soundfile.write("speech/a.wav", syllables(3) + 0.01 * voice(3), RATE)
    save_backbone(tiny_parcnet().backbone, Path("tiny.safetensors"))


def table(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def test_the_papers_table_has_every_method_in_and_out_of_domain():
    options = [f"--models.{name}.weights=tiny.safetensors" for name in ("frn", "parcnet")]
    options += ["--speech=speech", "--speech_seconds=1.3", "--speech_metrics=[nmse_db]"]
    assert (
        main(["compare", f"--config={RECIPES}/paper-table.yaml", "--loss_rate=0.2", *options]) == 0
    )
    rows = table("runs/paper-table-0.2/table.csv")
    assert [row["domain"] for row in rows] == 7 * ["in"] + 7 * ["out"]
    scores = {row["method"]: float(row["nmse_db"]) for row in rows}
    assert scores["oracle, 5 epochs"] <= scores["folds, 5 epochs"] < scores["frozen"]


def test_the_noise_table_has_every_noise_and_tracker(capsys):
    pytest.importorskip("pesq")
    options = ["--speech=speech", "--snrs_db=[10]"]
    assert main(["compare-noise", f"--config={RECIPES}/noise-table.yaml", *options]) == 0
    rows = {(row["noise"], row["method"]): row for row in table("runs/compare-noise/table.csv")}
    assert len(rows) == 12
    assert float(rows["white", "cnpe"]["pesq"]) > float(rows["white", "noisy"]["pesq"])
    assert float(rows["white", "cnpe"]["log_error_db"]) < 3
    assert "stand in for the paper's listening test" in capsys.readouterr().out


def test_a_misspelt_key_in_a_recipe_is_an_error(capsys):
    Path("mine.yaml").write_text((RECIPES / "paper-table.yaml").read_text() + "los_rate: 0.3\n")
    with pytest.raises(SystemExit):
        main(["compare", "--config=mine.yaml", "--speech=speech"])
    assert "los_rate" in capsys.readouterr().err


def test_the_benchmark_fills_in_every_row_that_is_asked_for():
    only = "blendnet frozen causal speech|denoise speech function|baselines"
    options = ["--speech=speech/a.wav", "--music=speech/a.wav", "--parcnet=tiny.safetensors"]
    assert main(["benchmark", *options, "--seconds=[0.6]", f"--only={only}"]) == 0
    rows = table("runs/benchmark/features.csv")
    assert [row["interface"] for row in rows[:4]] == ["function", "trainer", "stream", "command"]
    assert all(row["s_for_0.6"] and row["mb_for_0.6"] for row in rows[:5])
    assert len(table("runs/benchmark/baselines.csv")) == 4
    assert Path("runs/benchmark/gain.png").read_bytes().startswith(b"\x89PNG")


def test_the_plain_baselines_compute_what_the_package_does():
    parcnet, audio = tiny_parcnet().backbone.eval(), torch.randn(2, 512)
    torch.testing.assert_close(PlainPARCnet(parcnet)(audio, 100), parcnet.network(audio, 100))
    frn, frames = tiny_frn().backbone.network.eval(), torch.randn(2, 9, 2, 80)
    torch.testing.assert_close(frame_by_frame(frn, frames, None)[0], frn(frames)[0])
