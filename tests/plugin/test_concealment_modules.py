import lightning as L
import pytest
import soundfile
import torch

from lightning_ttt import ConcealmentModule, Folds, PacketLossDataModule, Steps, TTTCallback
from tests.helpers import QUIET_TRAINER, Repeater, state_of, tiny_parcnet

SCHEDULE = Folds(steps=10, batch_size=4, holdout=0.2, lr=0.01)


def trainer_with(*callbacks, **options):
    return L.Trainer(callbacks=list(callbacks), **QUIET_TRAINER, **options)


@pytest.fixture
def data(audio_folder):
    return PacketLossDataModule(audio_folder)


def test_every_stage_tunes_alike_with_inference_mode_on_or_off(data):
    module, loader = tiny_parcnet(), data.test_dataloader()
    frozen = trainer_with().test(module, loader, verbose=False)[0]["test/nmse_db"]
    curves = []
    for inference_mode in (True, False):
        callback = TTTCallback(SCHEDULE)
        trainer = trainer_with(callback, inference_mode=inference_mode)
        ((predicted,),) = trainer.predict(module, loader)
        (validated,) = trainer.validate(module, loader, verbose=False)
        (tested,) = trainer.test(module, loader, verbose=False)
        assert validated["val/nmse_db"] == tested["test/nmse_db"] < frozen
        assert tested["test/frozen_score_db"] == pytest.approx(frozen, abs=1e-3)
        assert tested["test/regret_db"] == pytest.approx(callback.reports[0].regret)
        curves += [predicted.report.holdout, callback.reports[0].holdout]
    assert all(curve == curves[0] for curve in curves)


def test_fit_is_left_alone(data):
    callback = TTTCallback(SCHEDULE)
    trainer = trainer_with(callback, max_epochs=1)
    trainer.fit(tiny_parcnet(), data)
    assert "val/score_db" in trainer.callback_metrics
    assert not callback.reports


def test_an_exception_leaves_nothing_behind(data):
    class Failing(L.Callback):
        def on_predict_batch_start(self, *args):
            raise RuntimeError("after tuning")

    module = tiny_parcnet().eval()
    before = state_of(module)[:3]
    with pytest.raises(RuntimeError, match="after tuning"):
        trainer_with(TTTCallback(SCHEDULE), Failing()).predict(module, data)
    assert state_of(module)[:3] == before
    assert module.predict_step(next(iter(data.test_dataloader())))[0].report.steps == 0


def test_weights_carry_over_only_when_asked(data):
    batches = 2 * list(data.test_dataloader())
    for carry in (False, True):
        module, callback = ConcealmentModule(Repeater()), TTTCallback(SCHEDULE, carry_weights=carry)
        trainer_with(callback).predict(module, torch.utils.data.DataLoader(batches, None))
        first, second = callback.reports
        assert second.holdout_before == first.holdout_before
        assert (second.holdout_after < first.holdout_after) == carry
        assert module.backbone.gain == Repeater().gain


def test_a_silent_file_is_left_out_of_the_means(audio_folder):
    def scores():
        data = PacketLossDataModule(audio_folder, test_share=1)
        return trainer_with(TTTCallback()).test(ConcealmentModule(Repeater()), data, verbose=False)[
            0
        ]

    without = scores()
    soundfile.write(audio_folder / "silence.wav", [0.0] * 8000, 8000)
    assert scores() == without
    assert without["test/nmse_db_clips"] == 3


def test_settings_for_other_modules_are_refused(data):
    with pytest.raises(TypeError, match="tuned on hidden packets"):
        trainer_with(TTTCallback(Steps())).predict(tiny_parcnet(), data)
