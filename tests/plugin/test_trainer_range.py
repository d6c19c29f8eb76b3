"""The callback under the Trainer's options."""

import lightning as L
import pytest
import pytorch_lightning
import torch
from lightning.pytorch.strategies import FSDPStrategy
from torch import nn

from lightning_ttt import Folds, PacketLossDataModule, Steps, TTTCallback
from tests.helpers import tiny_blendnet, tiny_frn
from tests.plugin.models import Filling, Plain, Scored, loader, trainer_with


def error(*callbacks, module=None, stage="test", ckpt_path=None, **options):
    run = getattr(trainer_with(*callbacks, **options), stage)
    return run(module or Plain(), loader(), ckpt_path=ckpt_path, verbose=False)[0]["error"]


@pytest.mark.parametrize("inference_mode", [True, False])
@pytest.mark.parametrize("stage", ["test", "validate"])
def test_every_stage_gives_the_same_with_inference_mode_on_or_off(stage, inference_mode):
    trainer = trainer_with(TTTCallback(), inference_mode=not inference_mode)
    pairs = zip(trainer.predict(Plain(), loader()), loader(), strict=True)
    predicted = torch.stack([(output - batch).square().mean() for output, batch in pairs]).mean()
    found = error(TTTCallback(), stage=stage, inference_mode=inference_mode)
    assert found == pytest.approx(float(predicted), rel=1e-6)
    assert found < error()


def test_the_standalone_package_takes_the_callback_even_without_a_list():
    class Standalone(Filling, pytorch_lightning.LightningModule):
        ttt_loss = Plain.ttt_loss

    trainer = pytorch_lightning.Trainer(callbacks=TTTCallback(), logger=False, accelerator="cpu")
    assert trainer.test(Standalone(), loader(), verbose=False)[0]["error"] == error(TTTCallback())


def test_a_frozen_module_tunes_and_stays_frozen():
    module = Plain()
    module.freeze()
    assert error(TTTCallback(), module=module) == error(TTTCallback())
    assert not any(parameter.requires_grad for parameter in module.parameters())


@pytest.mark.parametrize("whole", [True, False])
def test_a_compiled_module_tunes_like_the_eager_one(whole):
    module, schedule = Plain(), Steps(parameters="network.0", lr=0.01)
    if whole:
        module = torch.compile(module, backend="aot_eager")
    else:
        module.network = torch.compile(module.network, backend="aot_eager")
    found, eager = (
        trainer_with(TTTCallback(schedule)).predict(each, loader()) for each in (module, Plain())
    )
    torch.testing.assert_close(found, eager)


@pytest.mark.parametrize(
    ("precision", "dtype"),
    [("32-true", torch.float32), ("bf16-mixed", torch.bfloat16), ("64-true", torch.float64)],
)
def test_steps_use_the_trainers_precision_and_change_the_loss(precision, dtype):
    seen = set()

    def loss(module, batch):
        seen.add(module(batch).dtype)
        return module.error(batch)

    callback = TTTCallback(loss=loss)
    assert error(callback, precision=precision) < error(precision=precision)
    assert seen == {dtype}
    assert all(len(set(report.losses)) == 10 for report in callback.reports)


@pytest.mark.parametrize("make", [tiny_frn, tiny_blendnet])
@pytest.mark.parametrize("precision", ["bf16-mixed", "64-true"])
def test_concealment_is_the_same_under_each_precision(audio_folder, make, precision):
    def scores(**options):
        trainer = trainer_with(TTTCallback(Folds(steps=2, holdout=0.2)), **options)
        return trainer.test(make(), PacketLossDataModule(audio_folder), verbose=False)[0]

    assert scores(precision=precision) == pytest.approx(scores(), abs=1e-4)


def test_tuning_starts_from_the_weights_in_ckpt_path(tmp_path):
    trained, trainer = Plain(), trainer_with(max_epochs=2)
    trainer.fit(trained, loader())
    trainer.save_checkpoint(tmp_path / "trained.ckpt")
    loaded = error(TTTCallback(), ckpt_path=tmp_path / "trained.ckpt")
    assert loaded == error(TTTCallback(), module=trained) != error(TTTCallback())


def test_validation_in_fit_is_tuned_only_if_asked_and_never_changes_training():
    def fit(*callbacks):
        torch.manual_seed(0)
        module, trainer = Scored(), trainer_with(*callbacks, max_epochs=3)
        trainer.fit(module, loader(), loader())
        return module.state_dict(), float(trainer.callback_metrics["error"])

    weights, frozen = fit()
    for during_fit in (False, True):
        found, validated = fit(TTTCallback(during_fit=during_fit))
        assert all(torch.equal(found[name], weights[name]) for name in weights)
        assert validated < frozen if during_fit else validated == frozen


class Recurrent(Plain):
    def __init__(self):
        super().__init__()
        self.rnn, self.seen = nn.LSTM(6, 6, 2, batch_first=True, dropout=0.5), set()

    def forward(self, batch):
        self.seen.add((torch.is_grad_enabled(), self.rnn.training, self.rnn.dropout, self.training))
        return self.rnn(batch)[0]


@pytest.mark.parametrize("accelerator", ["cpu", "cuda"])
def test_an_lstm_tunes_in_the_mode_that_cudnn_needs_without_dropout(accelerator):
    if accelerator == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    module, options = Recurrent(), {"accelerator": accelerator, "devices": 1}
    tuned = error(TTTCallback(Steps(lr=0.01)), module=module, **options)
    assert module.seen == {(True, True, 0.0, False), (False, False, 0.5, False)}
    assert tuned < error(module=module, **options)


def test_a_sharded_strategy_is_refused():
    class Sharding(L.pytorch.strategies.SingleDeviceStrategy):
        """The real one cannot start without a GPU, and is recognised by its name."""

    Sharding.__name__ = FSDPStrategy.__name__
    with pytest.raises(ValueError, match=r'FSDPStrategy.*strategy="ddp"'):
        error(TTTCallback(), strategy=Sharding())
