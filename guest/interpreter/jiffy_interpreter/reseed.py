"""Reseeds this process's generators whenever the clone hook connects, even amid a call."""

from __future__ import annotations

import fcntl
import os
import signal
import socket
import sys
from collections.abc import Callable

from . import NAME

ADDRESS = f"\0{NAME}-reseed"
SIGNAL = signal.SIGRTMAX - 3


def reseed() -> None:
    """The kernel's generator is fresh by now. A module that is not loaded has nothing to repeat."""
    modules = sys.modules
    if seed := getattr(modules.get("random"), "seed", None):
        seed()
    if hasattr(modules.get("tempfile"), "_name_sequence"):
        vars(modules["tempfile"])["_name_sequence"] = None
    if seed := getattr(modules.get("numpy.random"), "seed", None):
        seed(memoryview(os.urandom(32)).cast("I").tolist())
    if add := getattr(modules.get("_ssl"), "RAND_add", None):
        add(os.urandom(48), 48)


class Reseeder:
    def __init__(self, afterwards: Callable[[], None]) -> None:
        self.afterwards = afterwards
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(ADDRESS)
        self.listener.setblocking(False)
        signal.signal(SIGNAL, self.answer)
        fcntl.fcntl(self.listener, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self.listener, fcntl.F_SETSIG, SIGNAL)
        fcntl.fcntl(self.listener, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)
        self.listener.listen(socket.SOMAXCONN)

    def answer(self, *_: object) -> None:
        while True:
            try:
                hook, _address = self.listener.accept()
            except OSError:
                return
            with hook:
                reseed()
                self.afterwards()
