"""The callback on modules that bring their own loss."""

import copy
import random
from dataclasses import dataclass

import lightning as L
import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from lightning_ttt import Folds, Steps, TTTCallback
from tests.helpers import state_of
from tests.plugin.models import Plain, Scored, Uneditable, loader, points, trainer_with


def predict(module, callback=None, items=None, **options):
    callbacks = [callback] if callback else []
    return trainer_with(*callbacks, **options).predict(module, loader(items))


def same(outputs, others):
    return len(outputs) == len(others) and all(map(torch.equal, outputs, others))


def by_hand(items, steps=10, reset_every=1, optimizer=torch.optim.Adam, lr=1e-3):
    outputs = []
    for index, item in enumerate(items):
        if index % reset_every == 0:
            module = Plain().eval()
            stepper = optimizer(module.parameters(), lr=lr)
        torch.manual_seed(0)
        for _ in range(steps):
            module.ttt_loss(item[None]).backward()
            stepper.step()
            stepper.zero_grad()
        with torch.no_grad():
            outputs.append(module(item[None]))
    return outputs


def test_the_defaults_help():
    callback = TTTCallback()
    (tuned,) = trainer_with(callback).test(Plain(), loader(), verbose=False)
    (frozen,) = trainer_with().test(Plain(), loader(), verbose=False)
    assert tuned["error"] < 0.9 * frozen["error"]
    assert all(report.losses[-1] < report.losses[0] for report in callback.reports)


@pytest.mark.parametrize(
    ("options", "hand"),
    [
        ({}, {}),
        ({"schedule": Steps(1)}, {"steps": 1}),
        ({"schedule": Steps(3, 0.1, "sgd")}, {"steps": 3, "lr": 0.1, "optimizer": torch.optim.SGD}),
        ({"schedule": Steps(optimizer=torch.optim.RMSprop)}, {"optimizer": torch.optim.RMSprop}),
        ({"reset_every": 2}, {"reset_every": 2}),
        ({"reset_every": None}, {"reset_every": 99}),
        ({"carry_weights": True}, {"reset_every": 99}),
    ],
)
def test_the_output_equals_a_hand_written_loops(options, hand):
    assert same(predict(Plain(), TTTCallback(**options)), by_hand(points(), **hand))


def test_a_loss_can_be_passed_for_a_module_that_cannot_be_edited():
    assert same(predict(Uneditable(), TTTCallback(loss=Plain.ttt_loss)), by_hand(points()))


def test_only_the_chosen_parameters_move():
    class Watched(Plain):
        def predict_step(self, batch):
            own = Plain().state_dict()
            return {k for k, v in self.state_dict().items() if not torch.equal(v, own[k])}

    for chosen, moved in (("norm", {"1.weight", "1.bias"}), (["3.bias"], {"3.bias"})):
        first, *_ = predict(Watched(), TTTCallback(Steps(parameters=chosen)))
        assert first == {f"network.{name}" for name in moved}


@dataclass(frozen=True)
class Wrapped:
    values: torch.Tensor
    name: str


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda x: (x, "label"), lambda batch: batch[0]),
        (lambda x: {"inner": {"x": x}, "n": 3}, lambda batch: batch["inner"]["x"]),
        (lambda x: Wrapped(x, "name"), lambda batch: batch.values),
    ],
    ids=["tuple", "dict", "dataclass"],
)
def test_batches_may_have_any_structure_and_several_loaders(wrap, unwrap):
    class Unwrapping(Plain):
        def ttt_loss(self, batch):
            loss = super().ttt_loss(unwrap(batch).clone())
            unwrap(batch).zero_()  # the step must not see this
            return loss

        def predict_step(self, batch, batch_idx, dataloader_idx):
            return self(unwrap(batch))

        def transfer_batch_to_device(self, batch, *_):
            return batch

    parts = points()[:2], points()[2:]
    loaders = [DataLoader(part, collate_fn=lambda xs: wrap(torch.stack(xs))) for part in parts]
    callback = TTTCallback()
    first, second = trainer_with(callback).predict(Unwrapping(), loaders)
    assert same(first + second, by_hand(points()))
    assert len(callback.reports) == 5


def test_the_holdout_chooses_and_the_oracle_only_watches():
    callback = TTTCallback(Steps(12, lr=0.1))
    (scores,) = trainer_with(callback).test(Scored(), loader(), verbose=False)
    assert any(0 < report.chosen_step < 12 for report in callback.reports)
    for report in callback.reports:
        assert report.chosen_step == min(report.holdout, key=lambda point: point.score).step
        oracle = dict(report.oracle)
        assert report.regret == oracle[report.chosen_step] - min(oracle.values())
    assert scores["test/tuned_score"] < scores["test/frozen_score"]
    assert scores["test/regret"] == pytest.approx(np.mean([r.regret for r in callback.reports]))

    unwatched = TTTCallback(Steps(12, lr=0.1), oracle=False)
    (others,) = trainer_with(unwatched).test(Scored(), loader(), verbose=False)
    assert others["error"] == scores["error"]
    assert "test/regret" not in others
    chosen = callback.reports[0].chosen_step
    assert same(predict(Scored(), unwatched)[:1], by_hand(points(1), chosen, lr=0.1))


@pytest.mark.parametrize("reset_every", [1, None])
def test_a_ruinous_learning_rate_yields_the_frozen_output(reset_every):
    callback = TTTCallback(Steps(lr=1e4), reset_every=reset_every)
    assert same(predict(Scored(), callback), predict(Scored()))
    assert {report.chosen_step for report in callback.reports} == {0}


def test_weights_that_are_not_finite_are_never_used_even_without_a_holdout():
    callback = TTTCallback(Steps(lr=1e30))
    assert same(predict(Plain(), callback), predict(Plain()))
    assert callback.reports[0].nonfinite_steps > 0
    assert "not finite" in callback.reports[0].note


def test_an_item_gives_the_same_alone_first_or_last():
    items = points(3)
    outputs = predict(Scored(), TTTCallback(), [*items, items[0]])
    assert same([outputs[0], outputs[3]], 2 * predict(Scored(), TTTCallback(), items[:1]))


class Untidy(Scored):
    """Its loss changes every kind of state that it can."""

    fail_in = None

    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(16)
        self.register_buffer("steps_run", torch.zeros(()))

    def ttt_loss(self, batch):
        self.train().norm(batch)
        self.steps_run += 100 + random.random() + np.random.rand()
        if self.fail_in == "loss":
            raise KeyboardInterrupt
        return super().ttt_loss(batch)

    def predict_step(self, batch):
        assert not self.network.training
        if self.fail_in == "step":
            raise RuntimeError("in the step")
        self.steps_run += 1
        return self.network[0].bias[:2]


@pytest.mark.parametrize("fail_in", [None, "loss", "step"])
def test_the_module_and_the_generators_are_as_a_plain_run_leaves_them(fail_in):
    def after(*callbacks):
        torch.manual_seed(1)
        np.random.seed(1)
        random.seed(1)
        module = Untidy().eval()
        module.fail_in = fail_in if callbacks else fail_in and "step"
        module.network[0].weight.grad = torch.ones(16, 6)
        module.network[3].requires_grad_(False)
        own = list(module.parameters())
        try:
            trainer_with(*callbacks).predict(module, loader())
        except (RuntimeError, SystemExit):
            assert fail_in
        assert all(a is b for a, b in zip(own, module.parameters(), strict=True))
        return state_of(module), random.getstate()

    assert after(TTTCallback()) == after()


def test_an_output_that_is_a_view_of_a_parameter_keeps_its_tuned_value():
    first, second, *_ = predict(Untidy(), TTTCallback())
    assert len({tuple(x.tolist()) for x in (first, second, Untidy().network[0].bias[:2])}) == 3


def test_tied_weights_stay_tied_and_old_weight_norm_tunes():
    class Tied(Plain):
        def __init__(self):
            super().__init__()
            with pytest.warns(FutureWarning):
                first, last = nn.Linear(6, 6), nn.utils.weight_norm(nn.Linear(6, 6))
            self.network = nn.Sequential(first, copy.deepcopy(first), last)
            self.network[1].weight = first.weight

        def predict_step(self, batch):
            return self.network[0].weight is self.network[1].weight

    callback = TTTCallback()
    assert all(predict(Tied(), callback))
    assert callback.reports[0].losses[-1] < callback.reports[0].losses[0]


def test_tensors_made_in_inference_mode_do_not_get_in_the_way():
    class Caching(Plain):
        scale = None

        def forward(self, batch):
            if self.scale is None:
                self.scale = {"ones": torch.ones(6)}
            return super().forward(batch) * self.scale["ones"]

    with torch.inference_mode():
        module = Caching()
    predict(module)
    assert same(predict(module, TTTCallback()), by_hand(points()))


class Detached(Plain):
    def ttt_loss(self, batch):
        return super().ttt_loss(batch).detach()


class Unreduced(Plain):
    def ttt_loss(self, batch):
        return self(batch)


class Empty(L.LightningModule):
    predict_step = ttt_loss = forward = lambda self, batch: batch


@pytest.mark.parametrize(
    ("kind", "schedule", "message"),
    [
        (Uneditable, None, r"give it a method ttt_loss\(self, batch\)"),
        (Plain, Folds(), r"For Plain, use Steps\(\)"),
        (Plain, Steps(parameters="encoder"), "no parameter matches 'encoder'"),
        (Empty, None, "Empty has no parameters"),
        (Detached, None, "does not depend on the tuned parameters"),
        (Unreduced, None, r"one value, not shape \(1, 16, 6\)"),
    ],
)
def test_what_cannot_be_tuned_is_refused_with_the_cause(kind, schedule, message):
    with pytest.raises((TypeError, ValueError), match=message):
        predict(kind(), TTTCallback(schedule))
