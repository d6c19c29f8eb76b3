"""Recordings and traces as people really save them, and what may go wrong on the way out."""

import os
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile

from lightning_ttt import denoise
from lightning_ttt.cli import main
from lightning_ttt.files import read_audio
from tests.helpers import PACKET, RATE, syllables, voice

LOST = np.isin(np.arange(50), (7, 20, 21, 40))
MISSING = LOST.repeat(PACKET)
FLAGS = LOST.astype(int).tolist()


def repair(source="call.wav", output="fixed.wav", *options):
    return main(["conceal", source, "-o", output, "--no-tune", *options])


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("call.wav", voice(1) * ~MISSING, RATE)


def lines(values):
    return "".join(f"{value}\n" for value in values)


TRACES = {
    "title and header": "Call 12, Monday\n\nlost\n" + lines(FLAGS),
    "savetxt with a comment": "# is lost\n" + lines(f"{flag:.18e}" for flag in FLAGS),
    "pandas": ",is_lost\n" + lines(f"{i},{flag}" for i, flag in enumerate(LOST)),
    "pandas, unnamed": ",0\n" + lines(f"{i},{flag}" for i, flag in enumerate(FLAGS)),
    "pandas, unnamed, no index": lines([0, *FLAGS]),
    "pandas row": lines(",".join(map(str, row)) for row in (["", *range(50)], [0, *FLAGS])),
    "log": "seq;time;lost\n" + lines(f"{i + 900};{i / 50};{flag}" for i, flag in enumerate(FLAGS)),
    "printed list": str(FLAGS),
    "unspaced": "".join(map(str, FLAGS)),
    "audacity": "0.140000\t0.160000\tgap 1\n\\\t100.0\t900.0\n0,400000\t0,440000\t\n0.8\t0.82\tü\n",
    "ranges": "start,end\n0.14,0.16,click\n0.4,0.44\n0.8,0.82,the last\n",
}


@pytest.mark.parametrize("kind", [*TRACES, "npy", "inverted", "beside", "none"])
def test_every_way_of_giving_the_losses_gives_the_same_file(kind, capsys):
    Path("plain.txt").write_text(lines(FLAGS))
    assert repair("call.wav", "expected.wav", "--trace=plain.txt") == 0
    options = ["--trace=trace.txt"]
    if kind in TRACES:
        Path("trace.txt").write_text(TRACES[kind], encoding="utf-8-sig", newline="\r\n")
    elif kind == "inverted":
        np.savetxt("trace.txt", ~LOST)
        assert repair("call.wav", "fixed.wav", *options) == 1
        assert "--invert-trace" in capsys.readouterr().err
        options.append("--invert-trace")
    else:
        np.save("CALL_IS_LOST.npy" if kind == "beside" else "trace.npy", LOST)
        options = ["--trace=trace.npy"] if kind == "npy" else []
    assert repair("call.wav", "fixed.wav", *options) == 0
    assert Path("fixed.wav").read_bytes() == Path("expected.wav").read_bytes()
    assert ("no trace; found 3 dropout(s)" in capsys.readouterr().out) == (kind == "none")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lines(FLAGS).encode("utf-16"), "not UTF-8"),
        (b"140,160\n400,440\n", "must be in seconds"),
        (b"0.5\t0.5\tpoint label\n", "no range"),
        (b"start,end\nn/a,0.16\n0.4,0.44\n", "line 2: expected a number"),
        (b"7\n20\n21\n40\n", "line 1: expected 1 (lost) or 0"),
    ],
)
def test_a_trace_that_cannot_be_used_gets_its_cause_named(content, cause, capsys):
    Path("call_is_lost.txt").write_bytes(content)
    assert repair() == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        *(("a.wav", subtype) for subtype in ("PCM_U8", "PCM_32", "DOUBLE", "ALAW")),
        ("ЗАПИСЬ 録音.WAV", "PCM_24"),
        ("a.flac", "PCM_24"),
        ("a.aif", "PCM_16"),
        (os.fsdecode(b"caf\xe9.wav") if sys.platform == "linux" else "café.wav", "FLOAT"),
    ],
)
def test_the_output_keeps_the_format_the_title_and_every_received_sample(name, subtype):
    container = {".aif": "AIFF"}.get(Path(name).suffix, Path(name).suffix[1:])
    with soundfile.SoundFile("made", "w", RATE, 3, subtype, format=container) as file:
        file.title = "Interview"
        file.write((np.stack((voice(1), voice(1), voice(1, seed=1))) * ~MISSING).T * (1 + 1e-9))
    Path("made").rename(name)
    assert repair(name, f"fixed {name}") == 0
    before, after = read_audio(Path(name)), read_audio(Path(f"fixed {name}"))
    assert (after.subtype, after.container, after.tags["title"]) == (
        subtype,
        before.container,
        "Interview",
    )
    assert np.array_equal(after.audio[:, ~MISSING], before.audio[:, ~MISSING])
    assert np.array_equal(after.audio[0], after.audio[1])
    assert after.audio[:, MISSING].std() > 0.1


@pytest.mark.parametrize(
    ("name", "subtype"),
    [("a.wav", "IMA_ADPCM"), ("a.wav", "GSM610"), ("a.ogg", "VORBIS"), ("a.mp3", None)],
)
def test_compressed_audio_is_not_compressed_again(name, subtype):
    soundfile.write(name, voice(1), RATE, subtype)
    Path("labels.txt").write_text("0.5\t0.52\n")
    assert repair(name, "fixed.wav", "--trace=labels.txt") == 0
    before, after = read_audio(Path(name)).audio, read_audio(Path("fixed.wav")).audio
    assert set(np.flatnonzero(before != after)) <= set(range(4000, 4160))


def test_a_files_name_cannot_steer_the_terminal(capsys):
    Path("in").mkdir()
    Path("call.wav").rename("in/\x1b[2Ja\n.wav")
    Path("in/\x1b]0;b\a.wav").write_text("not audio")
    assert repair("in", "out") == 1
    printed = "".join(capsys.readouterr())
    assert "\x1b" not in printed
    assert r"\x1b[2Ja\n.wav" in printed


def test_a_folder_is_shared_among_processes_with_the_same_result(audio_folder):
    assert main(["degrade", "audio", "-o", "lossy"]) == 0
    assert repair("lossy", "one", "--jobs=1") == repair("lossy", "two", "--jobs=2") == 0
    for name in ("a.wav", "B.FLAC", "more/c.wav"):
        one, two = (soundfile.read(Path(folder, name))[0] for folder in ("one", "two"))
        np.testing.assert_allclose(one, two, atol=1e-4)


@pytest.mark.parametrize("claimed", [2**30, 2**35])
def test_a_header_that_claims_a_huge_length_allocates_nothing(claimed, capsys):
    soundfile.write("a.flac", voice(1), RATE)
    data = bytearray(Path("a.flac").read_bytes())
    (fields,) = struct.unpack_from(">Q", data, 18)  # its low 36 bits count the samples
    struct.pack_into(">Q", data, 18, fields >> 36 << 36 | claimed)
    Path("a.flac").write_bytes(data)
    tracemalloc.start()
    with pytest.raises(ValueError, match="limits are" if claimed > 2**31 else "cannot be read"):
        read_audio(Path("a.flac"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on the size of files")
def test_a_full_disk_leaves_no_partial_file():
    script = """if True:
        import resource, numpy, pathlib
        from lightning_ttt.files import AudioFile, write_audio
        noise = AudioFile(numpy.random.default_rng(0).uniform(-1, 1, (1, 4000)), 8000)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        for name in ("out.wav", "out.flac", "out.ogg"):
            try:
                write_audio(pathlib.Path(name), noise)
            except OSError as error:
                print(error)
    """
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.count("cannot be written") == 3
    assert [path.name for path in Path().iterdir()] == ["call.wav"]


def test_denoise_cleans_a_file_or_a_folder_and_draws_its_estimate():
    Path("in").mkdir()
    soundfile.write(
        "in/a.wav", syllables(2) + np.random.default_rng(0).normal(0, 0.03, 16000), RATE
    )
    assert main(["denoise", "in", "-o", "out"]) == 0
    assert main(["denoise", "in/a.wav", "-o", "b.wav", "--estimator=ms", "--plot"]) == 0
    for name, estimator in (("out/a.wav", "cnpe"), ("b.wav", "ms")):
        expected = denoise(soundfile.read("in/a.wav")[0], RATE, estimator)
        np.testing.assert_allclose(soundfile.read(name)[0], expected, atol=2**-15)
    assert Path("b.wav.png").read_bytes().startswith(b"\x89PNG")
