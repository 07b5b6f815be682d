"""How jiffy-mcp cuts output."""

import pytest
from jiffyvm.mcp._excerpt import Excerpt


def test_output_at_the_limit_is_whole():
    assert str(Excerpt(4, "aéb".encode())) == "aéb"


@pytest.mark.parametrize("step", [1, 3, 100])
def test_a_cut_keeps_whole_characters_and_counts_the_rest(step):
    data, excerpt = ("a" + "é" * 20 + "z").encode(), Excerpt(8)
    for start in range(0, len(data), step):
        excerpt.take(data[start : start + step])
    head, gap, tail = str(excerpt).split("\n")
    assert (head, tail) == ("aé", "éz") and "36 of 42 bytes are cut" in gap


def test_controls_are_escaped_and_binary_data_is_named():
    assert str(Excerpt(99, b"\x1b[2J\t\n")) == "\\x1b[2J\t\n"
    note, shown = str(Excerpt(99, b"\0\xff")).split("\n")
    assert "2 bytes of binary" in note and shown == r"\x00\xff"
