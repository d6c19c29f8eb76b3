import io

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from lightning_ttt import conceal
from lightning_ttt.dsp.slicing import runs
from lightning_ttt.packets.dropouts import as_flags, find_dropouts
from tests.helpers import PACKET, RATE, losses, syllables, voice


def stored_as(audio, subtype):
    file = io.BytesIO()
    soundfile.write(file, audio, RATE, subtype, format="WAV")
    file.seek(0)
    return soundfile.read(file, dtype="float32")[0][None]


@given(
    size=st.integers(20, 480),
    offset=st.integers(0, 400),
    subtype=st.sampled_from(["FLOAT", "PCM_16", "ALAW", "ULAW"]),
)
def test_packets_of_any_size_and_offset_are_found_exactly(size, offset, subtype):
    lost = np.pad(losses(120, size), 30)
    missing = lost.repeat(size)[offset:]
    audio = np.where(missing, 0, voice(11)[: len(missing)])
    assert find_dropouts(stored_as(audio, subtype), RATE).tolist() == list(map(list, runs(missing)))


@pytest.mark.parametrize("subtype", ["FLOAT", "PCM_16", "ALAW", "ULAW"])
@pytest.mark.parametrize("lossy", [False, True])
def test_true_silence_is_left_alone(subtype, lossy):
    utterance = voice(1) + syllables(1)
    missing = np.isin(np.arange(RATE) // PACKET, (5, 20, 33) if lossy else ())
    pause = np.zeros(round(0.7 * RATE))
    audio = np.concatenate((pause, utterance * ~missing, pause, utterance, pause))
    found = find_dropouts(stored_as(audio, subtype), RATE)
    assert (found - len(pause)).tolist() == list(map(list, runs(missing)))
    assert not len(find_dropouts(stored_as(syllables(3), subtype), RATE))
    assert not len(find_dropouts(stored_as(2e-5 * syllables(3), subtype), RATE))


@pytest.mark.parametrize("samples", [0, 1, 50, RATE])
@pytest.mark.parametrize("gain", [0, 1])
def test_audio_without_dropouts_comes_back_unchanged(samples, gain):
    audio = gain * voice(1)[:samples]
    result = conceal(audio, RATE)
    assert np.array_equal(result.audio, audio)
    assert not result.gaps


def test_a_channel_that_plays_on_shows_that_nothing_was_lost():
    audio = np.stack((voice(1) * ~losses(50).repeat(PACKET), voice(1)))
    assert not len(find_dropouts(audio, RATE))


@pytest.mark.parametrize("mode", ["offline", "causal"])
def test_without_a_trace_the_repair_is_the_same(mode):
    lost = np.pad(losses(90), 5)
    audio = voice(2) * ~lost.repeat(PACKET)
    found, told = (
        conceal(audio, RATE, mode=mode, tune=False),
        conceal(audio, RATE, lost, PACKET, mode, tune=False),
    )
    assert found.gaps == told.gaps
    assert np.array_equal(found.audio, told.audio)


@pytest.mark.parametrize("model", ["blendnet", "frn"])
def test_gaps_on_no_grid_are_repaired_and_tuned_on(model):
    gaps = np.array([(1003, 1100), (4321, 4555), (9000, 9037), (12345, 12500)])
    clean, missing = voice(2), as_flags(gaps, 2 * RATE)
    result = conceal(clean * ~missing, RATE, model=model, reference=clean, budget=0.3)
    assert result.gaps == list(map(tuple, gaps))
    assert result.report.steps > 0
    assert np.linalg.norm(result.audio - clean) < 0.8 * np.linalg.norm(clean[missing])
    assert model == "frn" or np.array_equal(result.audio[~missing], clean[~missing])
