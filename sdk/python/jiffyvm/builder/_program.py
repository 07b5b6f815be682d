"""jiffy-build, which the library starts for jiffy_image_build. prepare/build.c has the protocol."""

import contextlib
import os
import signal
import socket
import stat
import sys
import threading
from typing import Any, cast

from .._waiting import finish
from ..errors import JiffyError
from ..options import BuildOptions, Secret
from ..results import Output
from . import build_image

_MOST_BYTES = 128 << 10
_TEXTS = ("dockerfile", "target", "kernel", "net_log")
_NUMBERS = ("no_cache", "pull", "cpus", "memory", "disk_size", "net_rate", "connection_limit")


def _parse(request: bytes) -> tuple[str, str, BuildOptions]:
    pairs = [os.fsdecode(part).partition("=")[::2] for part in request.split(b"\0")]
    fields = dict(pairs)
    options: dict[str, Any] = {name: fields[name] for name in _TEXTS if name in fields}
    options |= {name: int(fields[name]) for name in _NUMBERS if name in fields}
    if "timeout_ms" in fields:
        options["timeout"] = int(fields["timeout_ms"]) / 1000
    hosts: list[str] = []
    secret = ""
    for name, value in pairs:
        if name in ("allow", "unsafe_without"):
            options.setdefault(name, []).append(value)
        elif name == "argument":
            key, _, given = value.partition("=")
            options.setdefault("build_args", {})[key] = given
        elif name == "secret":
            secret, hosts = value, []
        elif name == "secret_value":
            options.setdefault("secrets", {})[secret] = Secret(value, hosts)
        elif name == "secret_host":
            hosts.append(value)
    return fields["name"], fields["context"], cast(BuildOptions, options)


def _give_up_with(library: socket.socket) -> None:
    with contextlib.suppress(OSError):
        library.recv(1)
    os.kill(os.getpid(), signal.SIGINT)


def main() -> None:
    if not stat.S_ISSOCK(os.fstat(0).st_mode):
        sys.exit("jiffy-build: this program works for `jiffy build`; run that instead")
    library = socket.socket(fileno=os.dup(0))

    def send(letter: bytes, body: bytes) -> None:
        with contextlib.suppress(OSError):
            library.send(letter + body[: _MOST_BYTES - 1])

    def show(output: Output) -> None:
        send(b"O" if output.stream == "stdout" else b"E", output.data)

    name, context, options = _parse(library.recv(_MOST_BYTES))
    options["on_progress"] = lambda step: send(b"S", step.encode())
    options["on_output"] = show
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        threading.Thread(target=_give_up_with, args=[library], daemon=True).start()
        try:
            finish(build_image(name, context, options))
            ending = b"D", b""
        except JiffyError as error:
            message = " ".join(str(error).split("\n"))
            ending = b"F", f"{error.code} {message}".encode(errors="backslashreplace")
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        send(*ending)
