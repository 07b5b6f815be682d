"""One call of run_code: its request and its answer. Reads guest-controlled bytes.

docs/formats.md describes the protocol. Old interpreters live on in snapshots, so a change to it
needs a new FOLDER.
"""

import re

from . import _values as values
from ._output import Collector, Stream
from .errors import GuestError, InvalidError, SetupError
from .options import CodeOptions, assignments, command_struct
from .results import Display, Execution, ExecutionError, Frame, Result, printable

FOLDER = "/.jiffy-python-1"
NOT_INSTALLED = 127

_TIMED_OUT, _ENDED, _NO_START = 1, 2, 4  # bits of the client's exit status
_BACKSTOP_SECONDS = 15  # in case the client does not keep the time-out
_MARKER = b"\xff\x00jiffy\xfe"
_HEADER = len(_MARKER) + 3  # then a kind, and a length of two bytes
_MOST_BYTES = 64 << 20
_MOST_RECORDS = 4096
_CONTEXT = re.compile(r"[a-z0-9_-]{1,40}")  # client.c reads it from its own path
_TEXT_FORMS = ("html", "markdown", "svg", "json", "latex", "javascript")


def interpreter_folder(context: str | None) -> str:
    if context is None:
        return FOLDER
    if not _CONTEXT.fullmatch(context):
        raise InvalidError(f"a context's name is up to 40 of a-z, 0-9, _ and -, not {context!r}")
    return f"{FOLDER}_{context}_"  # so that none has the name of another's socket for reseeds


def _decode(data: bytes | bytearray) -> str:
    return data.decode(errors="replace")


def _frame(record: bytearray) -> Frame:
    file, line, function, source, *_ = *_decode(record).split("\0", 3), "", "", ""
    return Frame(file, int(line) if line.isdecimal() and len(line) < 10 else 0, function, source)


def _displays(records: list[tuple[int, bytearray]]) -> list[Display]:
    shown: list[Display] = []
    expects_png = False
    for kind, body in records:
        if kind in b"VD":
            shown.append(Display(_decode(body), is_value=kind == ord("V")))
        elif kind == ord("P"):
            if not expects_png:  # an earlier interpreter's
                shown.append(Display())
            shown[-1].png, expects_png = bytes(body), False
        elif kind == ord("R") and shown:
            name, _, data = body.partition(b"\0")
            form = _decode(name)
            expects_png = form == "png"
            if form in _TEXT_FORMS:
                setattr(shown[-1], form, _decode(data))
            elif form in ("jpeg", "pdf"):
                setattr(shown[-1], form, bytes(data))
    return shown


class Cell(Collector):
    """Takes the interpreter's records out of standard error, and collects the rest as output."""

    def __init__(
        self, code: str, timeout: float | None, options: CodeOptions, folder: str = FOLDER
    ) -> None:
        super().__init__(options)
        if not isinstance(code, str):
            raise TypeError(f"code is text, not {type(code).__name__}")
        parts = [values.encode("code", values.content("code", code)), b""]
        if options:
            values.refuse_unknown(options, CodeOptions.__optional_keys__)
            parts[1] = values.encode("cwd", options.get("cwd") or "")
            parts += [values.encode("env", pair) for pair in assignments(options.get("env") or {})]
        body = b"\0".join(parts)
        self.request = len(body).to_bytes(8, "little") + body
        self._client = f"{folder}/client"
        self._missing = f"jiffy: {self._client}: ".encode()  # how the agent tells of NOT_INSTALLED
        arguments = self._client, str(values.thousandths("timeout", timeout))
        self.command = command_struct(arguments, None, {})
        if timeout is not None:
            self.command.fields.timeout_ms = int((timeout + _BACKSTOP_SECONDS) * 1000)
        self._held = b""
        self._records: list[tuple[int, bytearray]] = []
        self._room = _MOST_BYTES

    def take(self, stream: Stream, data: bytes) -> None:
        if stream == "stdout":
            super().take(stream, data)
            return
        data, done = self._held + data, 0
        if data.startswith(self._missing) and len(data) < len(self._missing) + 70:
            self._held = data
            return
        while (start := data.find(_MARKER, done)) >= 0:
            body = start + _HEADER
            end = body + int.from_bytes(data[body - 2 : body], "little")
            if end > len(data):
                break
            if start > done:
                super().take(stream, data[done:start])
            self._record(data[body - 3], data[body:end])
            done = end
        else:  # the end may be the start of a marker
            start = data.rfind(_MARKER[:1], max(done, len(data) - len(_MARKER)))
            if start < 0 or not _MARKER.startswith(data[start:]):
                start = len(data)
        self._held = data[start:]
        if start > done:
            super().take(stream, data[done:start])

    def _record(self, kind: int, body: bytes) -> None:
        goes_on = kind == ord("+")
        if len(body) > self._room or (not goes_on and len(self._records) == _MOST_RECORDS):
            if self._room >= 0 and goes_on and self._records and self._records[-1][0] in b"PR":
                self._records.pop()  # half an image or a table is of no use
            self._room, self.truncated = -1, True
            return
        self._room -= len(body)
        if not goes_on:
            self._records.append((kind, bytearray(body)))
        elif self._records:
            self._records[-1][1].extend(body)

    def conclude(self, result: Result) -> Execution:
        if self._held:
            super().take("stderr", self._held)
        errors = bytes(self.kept["stderr"])
        status = _ENDED if result.signal else result.exit_code
        if result.timed_out:
            status = _TIMED_OUT | _ENDED
        if status == _NO_START:
            raise SetupError(f"run_code needs Python 3.8 or later: {printable(_decode(errors))}")
        if status > _TIMED_OUT | _ENDED:
            said = printable(_decode(errors))
            raise GuestError(f"{self._client} ended with status {status}: {said}")
        texts = {chr(kind): _decode(body) for kind, body in self._records if kind in b"VNMTLO"}
        error = None
        if "N" in texts:
            frames = [_frame(body) for kind, body in self._records if kind == ord("F")]
            name = texts["N"]
            error = ExecutionError(name, texts.get("M", ""), texts.get("T", name), frames)
        return Execution(
            texts.get("V"),
            result.stdout_bytes,
            errors,
            error,
            [bytes(body) for kind, body in self._records if kind == ord("P")],
            bool(status & _TIMED_OUT),
            self.truncated,
            bool(status & _ENDED),
            "L" in texts,
            result.duration,
            bool(status & _ENDED) and ("O" in texts or result.oom_killed),
            _displays(self._records),
        )
