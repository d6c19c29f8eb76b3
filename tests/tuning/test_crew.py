"""The threads that work beside the gradient steps."""

import threading
from dataclasses import replace

import pytest
import torch

from lightning_ttt import BlockReplay, Folds
from lightning_ttt.backbones.threads import in_threads
from lightning_ttt.tuning import run
from tests.helpers import Repeater, lossy_clip

pytestmark = pytest.mark.usefixtures("two_threads")


def overlapping(method, effect):
    """A backbone that allows a crew, and calls ``effect`` before that method."""

    def call(self, *arguments):
        effect()
        return getattr(Repeater, method)(self, *arguments)

    members = {"hints": replace(Repeater.hints, overlap=True), method: call}
    return type("Overlapping", (Repeater,), members)()


@pytest.mark.parametrize("schedule", [Folds(), BlockReplay(), Folds(budget=0.2)])
@pytest.mark.parametrize("method", ["prepare", "error"])
def test_the_crew_works_on_threads_that_end_with_the_call(schedule, method):
    seen = set()
    backbone = overlapping(method, lambda: seen.add(threading.current_thread()))
    assert run(backbone, lossy_clip(), schedule).report.chosen_step
    others = seen - {threading.current_thread()}
    assert others
    assert not any(thread.is_alive() for thread in others)


@pytest.mark.parametrize("schedule", [Folds(), BlockReplay()])
@pytest.mark.parametrize("method", ["prepare", "error"])
def test_an_error_in_the_crew_reaches_the_caller(schedule, method):
    caller = threading.current_thread()

    def fail_elsewhere():
        if threading.current_thread() is not caller:
            raise ArithmeticError("from the crew")

    with pytest.raises(ArithmeticError, match="from the crew"):
        run(overlapping(method, fail_elsewhere), lossy_clip(), schedule)


def test_shared_items_come_back_in_order_each_from_one_thread_without_gradients():
    both_started = threading.Barrier(2)

    def work(item):
        if item < 2:
            both_started.wait(60)
        return item, torch.get_num_threads(), torch.is_grad_enabled()

    assert in_threads(work, range(50)) == [(item, 1, False) for item in range(50)]


def test_an_error_in_a_shared_item_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda item: 1 / (item - 7), range(50))
