"""The Python examples in the README and the docs run as they stand, with their own assertions."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (code := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run_and_report(page, audio_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("my").mkdir()
    audio_folder.rename("my/audio")
    exec("\n".join(EXAMPLES[page]), {})
    assert re.search(r"steps|regret", capsys.readouterr().out)
