"""The oracle: it scores snapshots on the real losses, after the output is final."""

from lightning_ttt.arrays import Samples
from lightning_ttt.backbones import Backbone
from lightning_ttt.backbones.playback import play
from lightning_ttt.packets import Clip
from lightning_ttt.tuning.report import Point, Report
from lightning_ttt.tuning.schedule import working_copy
from lightning_ttt.tuning.scoring import score_output
from lightning_ttt.tuning.tuner import Snapshot, load_snapshot

_MOST_SNAPSHOTS = 24


class Oracle:
    """Collects snapshots while a schedule runs, and judges them when it is over."""

    def __init__(self, backbone: Backbone, clip: Clip, reference: Samples) -> None:
        self._backbone, self._clip, self._reference = working_copy(backbone), clip, reference
        self._snapshots: list[tuple[int, Snapshot]] = []
        self._seen, self._stride = 0, 1

    def watch(self, step: int, challenger: Snapshot) -> None:
        """Each snapshot costs a pass over the clip, so a long series is thinned evenly."""
        if self._seen % self._stride == 0:
            self._snapshots.append((step, challenger))
        self._seen += 1
        if len(self._snapshots) > _MOST_SNAPSHOTS:
            self._snapshots, self._stride = self._snapshots[::2], 2 * self._stride

    def judge(self, output: Samples, report: Report) -> Samples:
        """Add the oracle's curve and the regret to the report. Return the best snapshot's audio."""
        emitted, best = score_output(self._backbone, self._clip, output, self._reference), output
        if emitted is None:
            return best
        for step, snapshot in [(0, {}), *self._snapshots]:
            load_snapshot(self._backbone, snapshot)
            concealed = play(self._backbone, self._clip)
            score = score_output(self._backbone, self._clip, concealed, self._reference)
            assert score is not None
            if all(score < point.score for point in report.oracle):
                best = concealed
            report.oracle.append(Point(step, score))
        report.regret = emitted - min(point.score for point in report.oracle)
        return best
