import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_ttt.packets import read_trace, write_trace
from lightning_ttt.packets.traces import infer_packet_size


@given(lost=st.lists(st.booleans(), min_size=1))
def test_a_trace_round_trips_with_one_meaning_lost(tmp_path_factory, lost):
    path = tmp_path_factory.mktemp("trace") / "trace.txt"
    write_trace(path, np.array(lost))
    assert path.read_text().split() == ["1" if flag else "0" for flag in lost]
    assert read_trace(path).tolist() == lost


@pytest.mark.parametrize(
    "text",
    ["0\r\n1\r\n0\r\n", "\ufeff0\n1\n\n0", "0, 1, 0", "False\nTRUE\nfalse", "0.0\n1.0e+00\n0"],
)
def test_ordinary_ways_of_saving_read_alike(tmp_path, text):
    (tmp_path / "trace.txt").write_bytes(text.encode())
    assert read_trace(tmp_path / "trace.txt").tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("text", "cause"), [("", "empty"), ("0\n2\n", "line 2.*'2'"), ("0,1\n1,0\n", "one column")]
)
def test_a_bad_trace_is_refused_with_the_place(tmp_path, text, cause):
    (tmp_path / "trace.txt").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_trace(tmp_path / "trace.txt")


@given(
    packet_format=st.sampled_from([(16000, 320), (8000, 160), (44100, 882), (44100, 512)]),
    samples=st.integers(100_000, 2_000_000),
    partial_has_flag=st.booleans(),
)
def test_the_packet_size_is_inferred(packet_format, samples, partial_has_flag):
    rate, size = packet_format
    flags = -(-samples // size) if partial_has_flag else samples // size
    assert infer_packet_size(samples, flags, rate) == size


def test_an_ambiguous_packet_size_is_not_guessed():
    with pytest.raises(ValueError, match="all fit"):
        infer_packet_size(3000, 10, 44100)
