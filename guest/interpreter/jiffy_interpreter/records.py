"""Sends results to the host, among the bytes of standard error."""

from __future__ import annotations

import os

MARKER = b"\xff\x00jiffy\xfe"
PIECE = 4096 - len(MARKER) - 3  # no other writer can come between the bytes of one record


class Records:
    def __init__(self) -> None:
        self.fd = -1  # of the call under way; the code cannot redirect it

    def send(self, kind: bytes, body: str | bytes) -> None:
        data = body.encode(errors="backslashreplace") if isinstance(body, str) else body
        for start in range(0, len(data) or 1, PIECE):
            piece = data[start : start + PIECE]
            os.write(self.fd, MARKER + kind + len(piece).to_bytes(2, "little") + piece)
            kind = b"+"
