import re
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from lightning_ttt import conceal
from lightning_ttt.checkpoints import save_backbone
from lightning_ttt.cli import main
from lightning_ttt.packets import read_trace
from tests.helpers import PACKET, RATE, tiny_parcnet, voice


def command(line):
    return main(line.split())


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("clean.wav", voice(2.01), RATE)
    save_backbone(tiny_parcnet().backbone, tmp_path / "tiny.safetensors")


@pytest.mark.parametrize("mode", ["offline", "causal"])
def test_degrade_then_conceal_equals_the_function(mode, capsys):
    assert command("degrade clean.wav -o lossy.wav") == 0
    assert command(f"conceal lossy.wav -o fixed.wav --model tiny.safetensors --mode {mode}") == 0
    lossy, lost = soundfile.read("lossy.wav")[0], read_trace("lossy_is_lost.txt")
    assert not lossy[lost.repeat(PACKET)[: len(lossy)]].any()
    expected = conceal(lossy, RATE, lost, PACKET, mode, "tiny.safetensors").audio
    np.testing.assert_allclose(soundfile.read("fixed.wav")[0], expected, atol=2**-15)
    printed = capsys.readouterr().out
    assert "160 samples (20 ms)" in printed
    assert re.search(r"\d+ steps, holdout .* dB before and .* dB after .*, [\d.]+ s", printed)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32", "FLOAT", "ULAW"])
def test_format_and_distant_samples_are_kept(subtype):
    soundfile.write("stereo.wav", 2.5 * np.stack((voice(1), voice(1, seed=1)), 1), RATE, subtype)
    np.savetxt("stereo_is_lost.txt", np.arange(50) == 48)
    assert command("conceal stereo.wav -o fixed.wav --model tiny.safetensors --no-tune") == 0
    assert soundfile.info("fixed.wav").subtype == subtype
    before, after = (soundfile.read(name)[0] for name in ("stereo.wav", "fixed.wav"))
    assert before.shape == after.shape
    assert np.array_equal(before[: 48 * PACKET], after[: 48 * PACKET])


def test_a_folder_goes_on_past_a_bad_file_and_resumes(audio_folder, tmp_path, capsys):
    assert command("degrade audio -o lossy --burst 2") == 0
    (tmp_path / "lossy" / "B_is_lost.txt").write_text("maybe")
    line = "conceal lossy -o lossy/fixed --model tiny.safetensors --no-tune"
    assert command(line) == command(line) == 1
    assert {path.name for path in (tmp_path / "lossy/fixed").rglob("*.*")} == {"a.wav", "c.wav"}
    output = capsys.readouterr()
    assert output.out.count("skipped") == 2
    assert "1 of 3 files failed" in output.err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("degrade clean.wav -o clean.wav", "clean.wav exists"),
        ("conceal clean.wav -o clean.wav", "clean.wav exists"),
        ("conceal clean.wav -o out.wav --trace none.txt", "none.txt does not exist"),
        (
            "conceal clean.wav -o out.wav --trace short.txt --packet-size 160",
            "3 flags.*101 packets",
        ),
        ("conceal clean.wav -o out.wav --trace short.txt", "--packet-size"),
        ("conceal clean.wav -o out.txt", "known audio type"),
        ("conceal short.txt -o out.wav", "cannot be read as audio"),
        ("conceal clean.wav -o out.wav --model short.txt", "truncated"),
        ("degrade clean.wav -o out.wav --loss-rate 10", "between 0 and 1"),
        ("demo --output .", "not empty"),
    ],
)
def test_bad_input_is_named_and_changes_no_file(tmp_path, capsys, line, cause):
    (tmp_path / "short.txt").write_text("0\n1\n0\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert command(line) == 1
    assert re.search(cause, capsys.readouterr().err)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_interrupted_write_leaves_no_file(tmp_path, monkeypatch):
    def interrupted(*args):
        raise KeyboardInterrupt

    before = set(tmp_path.iterdir())
    monkeypatch.setattr(soundfile.SoundFile, "write", interrupted)
    assert command("degrade clean.wav -o lossy.wav") == 130
    assert set(tmp_path.iterdir()) == before


def test_in_the_demo_tuned_beats_frozen(tmp_path):
    assert command("demo") == 0
    folder = tmp_path / "lightning-ttt-demo"
    clean, *versions = (
        soundfile.read(folder / f"{name}.wav")[0] for name in ("clean", "lossy", "frozen", "tuned")
    )
    lossy, frozen, tuned = (np.linalg.norm(version - clean) for version in versions)
    assert tuned < frozen < lossy
    assert (folder / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_help_imports_nothing_heavy():
    arguments = [sys.executable, "-X", "importtime", "-m", "lightning_ttt", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "conceal" in done.stdout
    assert not re.search(r"\| +(torch|numpy)$", done.stderr, re.MULTILINE)
