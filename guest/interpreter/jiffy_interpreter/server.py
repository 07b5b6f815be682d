"""Takes calls from clients, one at a time, and lends each its client's streams."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import sys

from . import FOLDER, NAME
from .cells import Cells
from .records import Records
from .reseed import Reseeder

LISTENER = 3
MARK = f"/dev/shm/.{NAME}"  # see client.c
BUNDLE = b"/etc/jiffy/certificates.pem"  # there if the sandbox has secrets
IMPORTS = os.path.join(FOLDER, "imports")


def adopt_secrets(client: int) -> None:
    """An interpreter that comes from a snapshot lacks their variables. Its client has them."""
    if not os.path.exists(BUNDLE):
        return
    with contextlib.suppress(OSError), open(f"/proc/{client}/environ", "rb") as file:
        for name, _, value in (each.partition(b"=") for each in file.read().split(b"\0")):
            if value in (BUNDLE, b"jiffy-secret-%s-placeholder" % name):
                os.environb[name] = value


def read_exactly(fd: int, size: int) -> bytes:
    pieces = []
    while size:
        pieces.append(os.read(fd, min(size, 1 << 16)))
        if not pieces[-1]:
            raise EOFError("the request was cut short")
        size -= len(pieces[-1])
    return b"".join(pieces)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):  # the code may have closed or replaced it
            stream.flush()  # type: ignore[union-attr]


class Server:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, LISTENER)
        self.listener.set_inheritable(False)
        self.client: socket.socket | None = None
        self.is_interruptible = False
        self.replaces_another = os.path.exists(MARK)
        with contextlib.suppress(OSError):
            os.close(os.open(MARK, os.O_CREAT, 0o600))
        self.idle_streams = os.dup(1), os.dup(2)  # these lead to the sandbox's log
        self.records = Records()
        self.cells = Cells(self.records)
        self.reseeder = Reseeder(self.warm)
        os.register_at_fork(after_in_child=self.leave)
        sys.argv[:] = [""]
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(  # type: ignore[union-attr]
                encoding="utf-8", errors="backslashreplace", line_buffering=True
            )
        signal.signal(signal.SIGINT, self.interrupt)

    def interrupt(self, *_: object) -> None:
        if self.is_interruptible:
            raise KeyboardInterrupt

    def leave(self) -> None:
        """A forked child must not hold the sockets, whose end tells clients of this one's."""
        for each in (self.listener, self.reseeder.listener, self.client):
            if each:
                each.close()

    def warm(self) -> None:
        """Takes a clone's first page faults while it is still waiting in its pool."""
        if not self.client:
            repr(self.cells.evaluate("0 + 0", "<warm>"))

    def repeat_imports(self) -> None:
        for name in os.listdir(IMPORTS) if os.path.isdir(IMPORTS) else ():
            with open(os.path.join(IMPORTS, name), encoding="utf-8", errors="replace") as file:
                for line in file:
                    try:
                        self.cells.evaluate(line, "<imports>")
                    except Exception as error:
                        print(f"jiffy: cannot {line.strip()} again: {error!r}", file=sys.stderr)

    def has_given_up(self) -> bool:
        assert self.client
        poller = select.poll()
        poller.register(self.client, select.POLLIN)
        return bool(poller.poll(0))

    def run(self, request_fd: int) -> None:
        size = int.from_bytes(read_exactly(request_fd, 8), "little")
        code, folder, *assignments = read_exactly(request_fd, size).split(b"\0")
        with contextlib.ExitStack() as undo:
            if folder:
                undo.callback(os.chdir, os.getcwd())
                os.chdir(folder)
            for name, _, value in (assignment.partition(b"=") for assignment in assignments):
                if name in os.environb:
                    undo.callback(os.environb.__setitem__, name, os.environb[name])
                else:
                    undo.callback(os.environb.pop, name, None)
                os.environb[name] = value
            self.cells.run(code.decode(errors="surrogateescape"))

    def call(self, request_fd: int) -> None:
        self.reseeder.answer()  # in case earlier code took its signal away
        signal.signal(signal.SIGINT, self.interrupt)
        if self.replaces_another:
            self.records.send(b"L", b"")
            self.replaces_another = False
        try:
            try:
                self.is_interruptible = True
                if not self.has_given_up():
                    self.run(request_fd)
            finally:
                self.is_interruptible = False
        except BaseException as error:
            if os.getpid() != self.pid:
                raise
            flush()
            with contextlib.suppress(Exception):
                self.cells.report(error)
        flush()
        if os.getpid() != self.pid:
            os._exit(0)

    def attend(self, client: socket.socket) -> None:
        credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if memoryview(credentials).cast("I")[1] != os.geteuid():
            return
        adopt_secrets(memoryview(credentials).cast("I")[0])
        control = client.recvmsg(1, socket.CMSG_SPACE(12), socket.MSG_CMSG_CLOEXEC)[1]
        streams = memoryview(control[0][2]).cast("i").tolist() if control else []
        try:
            request_fd, output_fd, self.records.fd = streams
            client.send(self.pid.to_bytes(4, "little"), socket.MSG_NOSIGNAL)
            os.dup2(output_fd, 1)
            os.dup2(self.records.fd, 2)
            self.call(request_fd)
            client.send(b"\0", socket.MSG_NOSIGNAL)
        finally:
            self.records.fd = -1
            os.dup2(self.idle_streams[0], 1)
            os.dup2(self.idle_streams[1], 2)
            for fd in streams:
                os.close(fd)
        if self.has_given_up():  # its signal may be on its way, until it has gone
            poller = select.poll()
            poller.register(client, select.POLLHUP)
            poller.poll(5000)

    def serve(self) -> None:
        self.repeat_imports()
        while True:
            with self.listener.accept()[0] as self.client:
                try:
                    self.client.setblocking(True)  # whatever default the code has set
                    self.attend(self.client)
                except (OSError, ValueError):
                    if os.getpid() != self.pid:
                        raise
            self.client = None
