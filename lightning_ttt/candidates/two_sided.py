"""Guesses from both sides of a gap."""

import numpy as np

from lightning_ttt.arrays import Counts, Doubles, Flags, Samples
from lightning_ttt.candidates.borrowing import MUSIC, Memory, differences
from lightning_ttt.candidates.guesses import Guesses
from lightning_ttt.candidates.pitch import gliding, period, repeated
from lightning_ttt.candidates.scene import CLUES_A_SIDE, Predictor, Scene
from lightning_ttt.dsp.autoregression import extend

_SHORT = tuple(Predictor(*sizes, tapered=True) for sizes in ((10, 2), (16, 8), (32, 16), (64, 25)))
_LONG = (Predictor(200, 46, tapered=True), Predictor(100, 32), Predictor(320, 80, tapered=True))
_ONE_SIDED = (Predictor(20, 10), Predictor(40, 19))
_SHORT_QUERY_MS, _LONG_QUERY_MS = 10.0, 36.0

OTHERS = len(_SHORT) + len(_LONG) + 2 * (len(_ONE_SIDED) + 2) + 4
CLUES = 8 + CLUES_A_SIDE * 2


def interpolations(
    audio: Samples, missing: Flags, start: int, stop: int, sample_rate: int
) -> Guesses:
    """The guesses at one gap in ``audio``, which is zero where it is ``missing``."""
    reach = _LONG[-1].context
    scene = Scene(audio, missing, start, stop, sample_rate, reach, reach)
    first, last, margin, length = scene.low_start, scene.low_stop, scene.margin, stop - start
    rough = scene.low.copy()
    for gap in _gaps_within(scene, _SHORT[2]):
        scene.fill(rough[None], *gap, scene.fit(rough, *gap, _SHORT[2]))
    short = [_refined(scene, rough, [(first, last)], predictor, 1) for predictor in _SHORT]
    memory = Memory(scene)
    steadiness = memory.steadiness()
    # Only music repays the slower fit and the further sweeps.
    first_long, sweeps = (
        (_LONG[0]._replace(tapered=False), 3) if steadiness > MUSIC else (_LONG[0], 2)
    )
    long = [_refined(scene, rough, _gaps_within(scene, first_long), first_long, sweeps)]
    long += [_refined(scene, long[0][0], [(first, last)], predictor, 1) for predictor in _LONG[1:]]

    near, near_scores = memory.shifts(_SHORT_QUERY_MS, two_sided=True)
    far, far_scores = memory.shifts(_LONG_QUERY_MS, two_sided=True)
    rows = np.vstack(
        (
            [draft[first - margin : last + margin] for draft, _ in (*short, *long)],
            _borrowed(scene, *short[2], _SHORT_QUERY_MS, near),
            _borrowed(scene, *long[0], _LONG_QUERY_MS, far),
        )
    )
    before, after = (scene.side(rough, before) for before in (True, False))
    forward, forward_clues = _one_sided(scene, rough[:first], rough[last:], before, length)
    backward, backward_clues = _one_sided(
        scene, rough[last:][::-1].copy(), rough[:first][::-1], after[::-1].copy(), length
    )
    clues = (*forward_clues, *backward_clues, *near_scores, *far_scores)
    return Guesses(
        base=scene.joined(rows[2:6].mean(axis=0), length),
        others=np.vstack((scene.raised(rows, length), forward, backward[:, ::-1])),
        before=before,
        after=after,
        stretches=scene.stretches(),
        clues=np.array([*clues, *scene.clues(before=True), *scene.clues(before=False)]),
        steadiness=steadiness,
        peak=scene.peak,
    )


def _gaps_within(scene: Scene, predictor: Predictor) -> list[tuple[int, int]]:
    """The gaps with room for that model on both sides, and the scene's own gap last."""
    order, own = scene.samples(predictor.order), (scene.low_start, scene.low_stop)
    return [
        (start, stop)
        for start, stop in scene.gaps
        if order <= start and stop <= len(scene.low) - order and not start <= own[0] < stop
    ] + [own]


def _refined(
    scene: Scene, draft: Doubles, gaps: list[tuple[int, int]], predictor: Predictor, sweeps: int
) -> tuple[Doubles, Doubles]:
    """Janssen's iteration, with one model for all the gaps. Returns a new draft, and the model."""
    draft = draft.copy()
    for _ in range(sweeps):
        model = scene.fit(draft, scene.low_start, scene.low_stop, predictor)
        for gap in gaps:
            scene.fill(draft[None], *gap, model)
    return draft, model


def _borrowed(
    scene: Scene, draft: Doubles, model: Doubles, query_ms: float, shifts: Counts
) -> Doubles:
    """The model's interpolation, plus what it fails to interpolate in the matches."""
    lead, query = max(len(model), scene.margin), scene.samples(query_ms)
    own = draft[scene.low_start - lead : scene.low_stop + lead]
    judged = np.zeros(len(own))
    judged[max(0, lead - query) : lead] = judged[-lead:][:query] = 1
    rows = differences(scene, own, lead, judged, shifts)
    predictable = rows.copy()
    scene.fill(predictable, lead, len(own) - lead, model)
    return (own + rows - predictable)[:, lead - scene.margin : len(own) - lead + scene.margin]


def _one_sided(
    scene: Scene, past: Doubles, future: Doubles, full_rate_past: Doubles, length: int
) -> tuple[Doubles, tuple[float, float]]:
    """Continuations of one side: extrapolated, gliding towards the other side, and repeated."""
    gap, margin = scene.low_stop - scene.low_start, scene.margin
    lead = scene.samples(_ONE_SIDED[-1].context)
    rows = np.tile(np.concatenate((past[-lead:], np.zeros(gap), future[:margin])), (3, 1))
    for row, predictor in zip(rows, _ONE_SIDED, strict=False):
        extend(row, lead, len(row), scene.fit(row, lead, None, predictor))
    lag, periodicity = period(scene, past)
    rows[-1, lead : lead + gap], arrival = gliding(scene, past, future, lag)
    pitched = repeated(full_rate_past, lag * scene.factor, length)
    return np.vstack((scene.raised(rows[:, lead - margin :], length), pitched)), (
        periodicity,
        arrival,
    )
