"""The reader of run_code's answers, given what a sound or a hostile guest might send."""

import random

import jiffyvm
import pytest
from jiffyvm._cell import Cell

MARKER = b"\xff\x00jiffy\xfe"  # version 1 of the protocol, which stays readable


def record(kind, body):
    return MARKER + kind + len(body).to_bytes(2, "little") + body


def answer(*pieces, status=0, **options):
    cell = Cell("", None, options)
    for piece in pieces:
        cell.take("stderr", piece)
    return cell.conclude(jiffyvm.Result(status, b"", b"", 0, False, False, False, False, 0, ""))


def test_the_request_is_that_of_version_1():
    request = Cell("é", None, {"cwd": "/a", "env": {"B": "c"}}).request
    assert request == b"\x09\0\0\0\0\0\0\0\xc3\xa9\0/a\0B=c"


def test_every_split_of_a_stream_gives_the_same_answer():
    noise = [b"\xff\xff\x00jif", b"b", b"\xff\x00"]
    records = [record(b"V", b"4") + record(b"+", b"2"), record(b"P", MARKER) + record(b"?", b"")]
    stream = noise[0] + records[0] + noise[1] + records[1] + noise[2]
    whole = answer(stream)
    assert (whole.value, whole.images, whole.stderr_bytes) == ("42", [MARKER], b"".join(noise))
    assert answer(*(bytes([byte]) for byte in stream)) == whole
    for cut in range(len(stream)):
        assert answer(stream[:cut], stream[cut:]) == whole


def test_random_streams_give_an_answer_that_no_split_changes():
    chance = random.Random(1)
    parts = [MARKER, MARKER[:3], b"\0", b"\3\0", b"\0\0", "²".encode(), *b"V N F T P + 7".split()]
    errors = 0
    for _ in range(5000):
        stream = b"".join(
            record(part[:1], b"\0".join(chance.sample(parts, 3))) if chance.random() < 0.2 else part
            for part in chance.choices(parts, k=20)
        )
        cut = chance.randrange(len(stream))
        whole = answer(stream)
        assert answer(stream[:cut], stream[cut:]) == whole
        errors += bool(whole.error and whole.error.frames)
    assert errors > 50


def test_a_flood_of_records_is_bounded():
    many = answer(record(b"P", b"") * 5000)
    assert (len(many.images), many.truncated) == (4096, True)
    more = record(b"+", bytes(60000))
    large = answer(record(b"P", b"whole"), record(b"P", b""), *[more] * 1200)
    assert (large.images, large.truncated) == ([b"whole"], True)


def test_a_client_that_fails_is_quoted_as_text():
    with pytest.raises(jiffyvm.GuestError, match=r"status 99: \\x1b\[2J"):
        answer(b"\x1b[2J", status=99)
