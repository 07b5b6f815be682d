"""What a build refuses before it starts any VM."""

import jiffyvm
import pytest


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (b"", "Dockerfile"),
        (b"# only a comment\nARG A\n", "has no FROM"),
        (b"RUN true\n", ":1: only ARG can come before"),
        (b"FROM a\n\nRUNN true\n", "line 3: unknown instruction: RUNN"),
        (b"\xef\xbb\xbfFROM a\r\nCOPY one\r\n", ":2: COPY takes at least two"),
        (b"FROM a\nCOPY --parents a b\n", ":2: COPY does not take '--parents'"),
        (b"FROM a b\n", ":1: FROM takes an image"),
        (b"FROM a\nSHELL bash -c\n", ":2: SHELL takes a list"),
        (b"FROM a\nRUN <<EOF\ntrue\n", "line 2"),
        (b"FROM --platform=linux/arm64 a\n", ":1: .*only linux/amd64"),
        (b"FROM /etc\n", ":1: .*not the name of an image"),
        (b"FROM ${A\n", ":1: "),
        ("FROM a\n".encode("utf-16"), "save it as"),
        ("FROM a\n".encode("utf-16-le"), "save it as"),
        (b"FROM a\n# caf\xe9\n", "not UTF-8"),
        (b"#" * (2 << 20), "over 1 MiB"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_wrong_file_is_refused_with_its_line(tmp_path, monkeypatch, text, phrase):
    monkeypatch.setenv("JIFFY_HOME", str(tmp_path / "home"))
    (tmp_path / "Dockerfile").write_bytes(text)
    with pytest.raises(jiffyvm.InvalidError, match=phrase):
        jiffyvm.images.build("name", tmp_path)


def test_a_wrong_name_context_or_stage_is_refused(tmp_path):
    with pytest.raises(jiffyvm.NotFoundError, match="no file"):
        jiffyvm.images.build("name", tmp_path)
    (tmp_path / "Containerfile").write_text("FROM a AS first")
    with pytest.raises(jiffyvm.InvalidError, match="not a valid image name"):
        jiffyvm.images.build("name:1.0", tmp_path)
    with pytest.raises(jiffyvm.NotFoundError, match="not a folder"):
        jiffyvm.images.build("name", tmp_path / "absent")
    with pytest.raises(jiffyvm.NotFoundError, match="there are: first"):
        jiffyvm.images.build("name", tmp_path, target="second")
