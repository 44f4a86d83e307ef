"""Splitting a request's body into events: the frames that are read, and those that are refused."""

import gzip
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accounting.recording.wire import limits
from accounting.recording.wire.body import TooLargeError, lines_of
from accounting.recording.wire.decoding import parse_json
from accounting.recording.wire.lines import MAX_LINE_BYTES

MARK = b"\xef\xbb\xbf"

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.sampled_from('[]{}",\\ \né\u2028a')),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def events_in(body):
    return [(line.number, parse_json(line.text())) for line in lines_of(body)]


@given(st.lists(json_values, max_size=5), st.sampled_from([None, 0, "\t"]), st.booleans())
def test_an_array_gives_its_elements_and_no_beginning_of_one_is_read(values, indent, is_ascii):
    body = json.dumps(values, indent=indent, ensure_ascii=is_ascii).encode()
    assert events_in(body) == list(enumerate(values, start=1))
    for length in range(1, len(body)):
        with pytest.raises(ValueError, match="cannot be read as a JSON array"):
            lines_of(body[:length])


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "body",
    [
        b'{"a": 1}\n{"b": 2}',
        MARK + b'{"a": 1}\r\n' + MARK + b'{"b": 2}\r\n\r\n\x1a',
        b'[{"a": 1},{"b": 2}]',
        MARK + b'\r\n [\r\n\t{"a": 1} ,\r\n{"b": 2}\r\n]\r\n\x1a',
    ],
)
def test_a_body_as_editors_save_it_reads_like_a_clean_one(packed, body):
    assert events_in(packed(body)) == [(1, {"a": 1}), (2, {"b": 2})]


def test_joined_gzip_files_are_all_read_and_blank_lines_are_counted():
    assert events_in(gzip.compress(b"{}\n\n") + gzip.compress(b"{}")) == [(1, {}), (3, {})]


@pytest.mark.parametrize(
    ("element", "reason"),
    [
        (b'{"a": NaN}', "no NaN"),
        (b'{"a": 1, "a": 2}', "more than once"),
        (b'{"a": "\xe9"}', "byte 8 is not valid UTF-8"),
        (b'{"a": "\t"}', "control character"),
        pytest.param(b"9" * 5000, "too many digits", id="digits"),
        pytest.param(b'"' + b"a" * MAX_LINE_BYTES + b'"', "over the limit", id="long"),
    ],
)
def test_a_fault_inside_one_element_costs_only_that_element(element, reason):
    before, faulty, after = lines_of(b"[{}, " + element + b", {}]")
    assert (before.text(), after.text(), after.number) == ("{}", "{}", 3)
    with pytest.raises(ValueError, match=reason):
        parse_json(faulty.text())


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"[{}, {}", "cut off after event 2"),
        (b"[{} {}]", "a comma or ] must follow event 1"),
        (b"[{},]", "in event 2: Expecting value at character 5"),
        (b"[{}]\n[{}]", "more follows its end at character 4"),
        pytest.param(b"[{}," + b"[" * 100_000, "event 2 is nested too deeply", id="deep"),
        (gzip.compress(b"{}", mtime=0)[:-1], "cut off"),
        (gzip.compress(b"{}", mtime=0)[:-8] + bytes(8), "CRC check failed"),
        (gzip.compress(b"{}", mtime=0)[:10] + b"\xff" * 20, "cannot be read as gzip"),
        (gzip.compress(b"{}", mtime=0) + b"{}", "cannot be read as gzip"),
        *(("[{}]".encode(name), "UTF-16") for name in ("utf-16", "utf-16-le", "utf-16-be")),
    ],
)
def test_a_broken_frame_is_refused_with_its_cause(body, reason):
    with pytest.raises(ValueError, match=reason):
        lines_of(body)


@pytest.mark.parametrize(
    "bomb",
    [
        pytest.param(lambda: gzip.compress(bytes(10_000_000)) * 400, id="4 GB"),
        pytest.param(lambda: b"[" + b"1," * 2_000_000 + b"1]", id="elements"),
        pytest.param(lambda: b"1\n" * 2_000_000, id="lines"),
    ],
)
def test_a_bomb_is_refused_without_being_expanded(bomb):
    body = bomb()
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError):
            lines_of(body)
        _now, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * limits.MAX_BODY_BYTES
