import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.plugin import two_processes


def test_two_processes_count_each_item_once_and_equal_one_device(audio_folder):
    command = [sys.executable, "-m", two_processes.__name__, "2", str(audio_folder)]
    root = Path(__file__).parents[2]
    run = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=200)
    assert run.returncode == 0, run.stderr
    two = json.loads(run.stdout.splitlines()[-1])
    one = json.loads(json.dumps(two_processes.measure(1, audio_folder)))
    for name, items in (("any", 5), ("audio", 3)):
        scores, tested, predicted = two[name]
        assert scores == pytest.approx(one[name][0], rel=1e-5)
        assert tested == predicted == one[name][1]
        table = audio_folder.parent / f"{name}-2" / "test" / "items.csv"
        assert len(tested) == len(table.read_text().splitlines()) - 1 == items
    assert two["audio"][0]["test/nmse_db_clips"] == 3
