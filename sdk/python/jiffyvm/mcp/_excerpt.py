"""Cuts output to its head and tail, and makes it text. Reads guest-controlled bytes."""

import codecs
import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_CONTINUATIONS = re.compile(rb"[\x80-\xbf]{0,3}")


def _is_text(data: bytes) -> bool:
    try:
        return "\0" not in data.decode()
    except UnicodeDecodeError:
        return False


def _escape(data: bytes) -> str:
    text = data.decode(errors="backslashreplace")
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


class Excerpt:
    """Holds `limit` bytes at most, however many it takes."""

    def __init__(self, limit: int, data: bytes = b"") -> None:
        self._head_limit, self._tail_limit = limit // 2, limit - limit // 2
        self._head = self._tail = b""
        self.size = 0
        self.take(data)

    def take(self, data: bytes) -> None:
        room = self._head_limit - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-self._tail_limit :]
        self.size += len(data)

    @property
    def is_cut(self) -> bool:
        return self.size > len(self._head) + len(self._tail)

    def _pieces(self) -> list[bytes]:
        """A cut falls between characters."""
        if not self.is_cut:
            return [self._head + self._tail]
        whole = codecs.utf_8_decode(self._head, "ignore", False)[1]
        partial = _CONTINUATIONS.match(self._tail)
        return [self._head[:whole], self._tail[partial.end() if partial else 0 :]]

    def __str__(self) -> str:
        pieces = self._pieces()
        omitted = self.size - sum(map(len, pieces))
        gap = f"\n[... {omitted} of {self.size} bytes are cut here; head and tail are shown ...]\n"
        text = gap.join(map(_escape, pieces))
        if all(map(_is_text, pieces)):
            return text
        return f"[{self.size} bytes of binary data, with \\xNN for what is not text]\n{text}"
