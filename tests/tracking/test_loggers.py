import csv
from statistics import fmean

import pytest
import pytorch_lightning
import soundfile
import wandb
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger, WandbLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lightning_ttt import ConcealmentModule, Folds, PacketLossDataModule, Steps, TTTCallback
from tests.helpers import Repeater
from tests.plugin.models import Scored, loader, trainer_with
from tests.tracking.offline_run import OfflineRun

pytestmark = pytest.mark.usefixtures("offline_wandb")


def read_csv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def conceal_folder(folder, logger=False, **options):
    callback = TTTCallback(Folds(steps=10, holdout=0.2), **options)
    data = PacketLossDataModule(folder, test_share=1)
    trainer = trainer_with(callback, logger=logger)
    return callback, trainer.test(ConcealmentModule(Repeater()), data, verbose=False)[0]


@pytest.mark.parametrize("kind", [WandbLogger, pytorch_lightning.loggers.WandbLogger])
def test_fit_then_test_on_one_run_keeps_every_row(tmp_path, kind):
    module, callback = Scored(), TTTCallback(Steps(4, lr=0.1))
    options = {"logger": kind(save_dir=tmp_path), "max_epochs": 2, "log_every_n_steps": 1}
    trainer = trainer_with(callback, **options)
    trainer.fit(module, loader())
    (scores,) = trainer.test(module, loader(), verbose=False)
    wandb.finish()

    run = OfflineRun(tmp_path)
    assert sum("train_error" in row for row in run.rows) == 10
    assert [row["error"] for row in run.rows if "error" in row] == [scores["error"]]
    axes = {record.metric.glob_name: record.metric.step_metric for record in run.of("metric")}
    assert axes["ttt/*"] == "ttt/step"
    curves = [row for row in run.rows if "ttt/item" in row]
    assert [row["ttt/step"] for row in curves] == list(range(25))
    for item, report in enumerate(callback.reports):
        rows = [row for row in curves if row["ttt/item"] == item]
        assert [row["ttt/loss"] for row in rows[1:]] == report.losses
        assert [(row["ttt/item_step"], row["ttt/holdout"]) for row in rows] == report.holdout
        assert [(row["ttt/item_step"], row["ttt/oracle"]) for row in rows] == report.oracle
        assert [row["ttt/item_step"] for row in rows if "ttt/chosen" in row] == [report.chosen_step]
    assert run.summary["test_ttt/mean_regret"] == pytest.approx(scores["test/regret"])
    assert len(run.table("test_ttt/holdout_against_oracle_table")) == 20


@pytest.mark.parametrize("audio_items", [2, 0])
def test_the_wandb_table_has_scores_and_a_capped_number_of_players(
    audio_folder, tmp_path, audio_items
):
    logger = WandbLogger(save_dir=tmp_path)
    _, scores = conceal_folder(audio_folder, logger, audio_items=audio_items)
    wandb.finish()
    table = OfflineRun(tmp_path).table("test_ttt/items")
    assert sorted(row["name"] for row in table) == ["B.FLAC", "a.wav", "c.wav"]
    for column, key in (("frozen", "frozen_score"), ("tuned", "score"), ("regret", "regret")):
        assert fmean(row[column] for row in table) == pytest.approx(
            scores[f"test/{key}_db"], abs=1e-5
        )
    assert all(row["steps"] == 10 and row["seconds"] > 0 for row in table)
    assert sum(list(row.values()).count("Audio") for row in table) == 3 * audio_items


def test_predict_is_logged_and_test_still_logs_after_it(tmp_path):
    module, logger = Scored(), CSVLogger(tmp_path)
    trainer = trainer_with(TTTCallback(Steps(2)), logger=logger)
    trainer.predict(module, loader())
    trainer.test(module, loader(), verbose=False)
    rows = read_csv(next(tmp_path.rglob("metrics.csv")))
    counts = {key: sum(bool(row[key]) for row in rows) for key in rows[0]}
    assert (counts["ttt/loss"], counts["ttt/oracle"]) == (20, 15)
    assert counts["predict/holdout_after"] == counts["test/regret"] == counts["error"] == 1


def test_tensorboard_gets_curves_on_a_rising_axis(tmp_path):
    logger = TensorBoardLogger(tmp_path)
    trainer_with(TTTCallback(Steps(2)), logger=logger).test(Scored(), loader(), verbose=False)
    events = EventAccumulator(logger.log_dir).Reload()
    assert [event.step for event in events.Scalars("ttt/holdout")] == list(range(15))
    assert len(events.Scalars("test/regret")) == 1


def test_a_folder_gets_the_table_plots_and_audio_and_no_run_is_replaced(audio_folder, tmp_path):
    (audio_folder / "a.wav").rename(audio_folder / "=1+$x^$.wav")
    soundfile.write(audio_folder / "silent.wav", [0.0] * 8000, 8000)
    for _ in range(2):
        conceal_folder(audio_folder, report_dir=tmp_path / "reports", audio_items=1)
    first, second = sorted((tmp_path / "reports").iterdir())
    rows = {row["name"]: row for row in read_csv(second / "items.csv")}
    assert float(rows["'=1+$x^$.wav"]["tuned"]) < float(rows["'=1+$x^$.wav"]["frozen"])
    assert not rows["silent.wav"]["tuned"]
    assert "too silent" in rows["silent.wav"]["note"]
    assert {path.name for path in first.iterdir()} == {
        *("items.csv", "curves.png", "holdout_against_oracle.png"),
        *("0-lossy.wav", "0-frozen.wav", "0-tuned.wav"),
    }
    assert wandb.run is None
