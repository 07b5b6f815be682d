"""jiffy-folders with no VM, held by serve.c, and a client that may ask it anything."""

import errno
import os
import socket
import struct
import subprocess
from pathlib import Path
from subprocess import PIPE

BUILD = Path(os.environ["JIFFY_BUILD"])
PROGRAMS = BUILD / "tests/folders"
PATIENCE = 120

# As in common/wire/files/share.h.
READY, NEWS, WATCH, UNWATCH, STATUS, LIST, READ, READLINK, SPACE = range(1, 10)
OPEN, CLOSE, WRITE, CHANGE, SYNC, MAKE, SYMLINK, LINK, RENAME, REMOVE = range(16, 26)
TO_READ, TO_WRITE, TO_CREATE = 1, 2, 4
OF_MODE, OF_LENGTH, OF_TIMES = 1, 2, 4
REQUEST, REPLY, GREETING_SIZE = struct.Struct("<4I2Q32x2HI"), struct.Struct("<IiQQ80x"), 260


class Served:
    def __init__(self, connection, specification, quota="1G"):
        self.holder = subprocess.Popen(
            [PROGRAMS / "serve", str(connection.fileno()), specification, quota],
            **dict.fromkeys(("stdin", "stdout"), PIPE),
            pass_fds=[connection.fileno()],
            env={"JIFFY_LIBEXEC": BUILD / "prefix/libexec/jiffy", "JIFFY_HOME": "/nonexistent"},
            text=True,
        )
        connection.close()

    def await_guest(self):
        self.process = Path("/proc", str(int(self.holder.stdout.readline())))

    def finish(self):
        """Says how the helper failed, if it did."""
        return "" if self.holder.stdin.closed else self.holder.communicate(timeout=PATIENCE)[0]


class Client(Served):
    def __init__(self, specification, quota):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(PATIENCE)
        self.stream = self.socket.makefile("rb")
        super().__init__(theirs, specification, quota)
        assert len(self.stream.read(GREETING_SIZE)) == GREETING_SIZE
        self.ask(READY)
        self.await_guest()

    def ask(self, operation, path="", other="", data=b"", **given):
        """The reply's data or else its number. It raises its errno."""
        path, other = os.fsencode(path), os.fsencode(other)
        fields = (given.get(name, 0) for name in ("flags", "mode", "handle", "offset", "length"))
        head = REQUEST.pack(operation, *fields, len(path), len(other), len(data))
        self.socket.sendall(head + path + other + data)
        has_news = True
        while has_news:
            has_news, number_of_error, number, size = REPLY.unpack(self.stream.read(REPLY.size))
        if number_of_error:
            raise OSError(number_of_error, os.strerror(number_of_error))
        return self.stream.read(size) if size else number

    def refusal(self, *arguments, **given):
        try:
            self.ask(*arguments, **given)
        except OSError as error:
            return errno.errorcode[error.errno]
        return None

    def create(self, path, data=b"", mode=0o644):
        handle = self.ask(OPEN, path, flags=TO_WRITE | TO_CREATE, mode=mode)
        self.ask(WRITE, handle=handle, data=data)
        return handle
