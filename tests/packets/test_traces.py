import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_ttt.packets import read_trace, write_trace
from lightning_ttt.packets.traces import infer_packet_size, read_losses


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


@given(
    lost=st.lists(st.booleans(), min_size=3, max_size=30),
    spelling=st.sampled_from([int, bool, "{:.18e}".format, lambda flag: f'"{str(flag).upper()}"']),
    heading=st.sampled_from(["", "lost\n", "# take 2\n\n", "Call 7\npacket, lost\n"]),
    shape=st.sampled_from(["{flag}\n", "{flag}\r\n\r\n", "{flag} ", "{index},{flag}\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_any_mix_of_habits_reads_alike(tmp_path_factory, lost, spelling, heading, shape, encoding):
    path = tmp_path_factory.mktemp("trace") / "trace.csv"
    body = "".join(shape.format(index=i, flag=spelling(flag)) for i, flag in enumerate(lost))
    path.write_bytes((heading + body).encode(encoding))
    assert read_trace(path).tolist() == lost


@given(
    content=st.binary() | st.text("012.,-e \t\nnaif#").map(str.encode),
    start=st.sampled_from([("t.txt", b""), ("t.npy", b"\x93NUMPY\x01\x00")]),
)
def test_any_bytes_are_read_or_refused_by_name(tmp_path_factory, content, start):
    path = tmp_path_factory.mktemp("trace") / start[0]
    path.write_bytes(start[1] + content)
    try:
        found = read_losses(path)
    except ValueError as error:
        found = str(error)
    if isinstance(found, str):
        assert path.name in found
    else:
        assert found.dtype == bool or (np.diff(found) > 0).all()
