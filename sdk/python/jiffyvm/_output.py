"""Collects a command's output, and shows it to the caller. Carries guest-controlled bytes."""

import codecs
from typing import Literal, TypeAlias

from . import _values as values
from .options import OutputOptions
from .results import Output

Stream: TypeAlias = Literal["stdout", "stderr"]

_DEFAULT_LIMIT = 16 << 20


class Collector:
    """Keeps the start of each stream, up to the limit."""

    def __init__(self, options: OutputOptions) -> None:
        self.kept = {"stdout": bytearray(), "stderr": bytearray()}
        self.truncated = False
        self.listener = options.get("on_output")
        self._limit = values.size("output_limit", options.get("output_limit")) or _DEFAULT_LIMIT
        self._decoders: dict[Stream, codecs.IncrementalDecoder] = {}

    def take(self, stream: Stream, data: bytes) -> None:
        kept = self.kept[stream]
        room = self._limit - len(kept)
        kept += data[:room]
        self.truncated |= len(data) > room
        if self.listener:
            self.listener(self.describe(stream, data))

    def describe(self, stream: Stream, data: bytes) -> Output:
        if stream not in self._decoders:
            self._decoders[stream] = codecs.getincrementaldecoder("utf-8")("replace")
        return Output(stream, data, self._decoders[stream].decode(data))
