"""The exceptions: one for each of libjiffy's error codes, and two for work that failed."""

from __future__ import annotations

import errno
import functools
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:  # for annotations only
    from .results import Execution, Result


class JiffyError(Exception):
    """The base of them all. `code` is the name that `jiffy --json` gives the error."""

    code: ClassVar[str] = "unknown"
    errno: int | None = None  # if a file or a system call is the cause


class InvalidError(JiffyError, ValueError):
    """An argument is wrong, or a file that the caller named."""

    code = "invalid"


class NotFoundError(JiffyError, FileNotFoundError):
    """There is no such image, snapshot, volume, sandbox or file."""

    code = "not_found"


class ExistsError(JiffyError, FileExistsError):
    """The name is taken."""

    code = "exists"


class HostError(JiffyError):
    """This host or this installation lacks something."""

    code = "host"


class NoKvmError(HostError):
    """This host has no KVM that the caller can run Linux on."""

    code = "no_kvm"


class JailError(JiffyError):
    """A wall of the jail cannot be set up."""

    code = "jail"


class DamagedError(JiffyError):
    """Stored data is truncated, foreign or corrupt."""

    code = "damaged"


class IncompatibleError(JiffyError):
    """The snapshot was made on another kind of processor, or by a later release."""

    code = "incompatible"


class SystemCallError(JiffyError):
    """A system call failed, as with a full disk."""

    code = "system"


class GuestError(JiffyError):
    """The guest ended, broke the protocol or did not answer."""

    code = "guest"


class MonitorError(JiffyError):
    """The monitor ended unexpectedly."""

    code = "monitor"


class SetupError(JiffyError):
    """A snapshot's set-up failed, or the guest's Python did not start."""

    code = "setup"


class LimitError(JiffyError):
    """A limit was reached: of a pool, a copy or a sandbox's life."""

    code = "limit"


class StateError(JiffyError):
    """The object is closed, the sandbox is paused or stopped, or a volume is in use."""

    code = "state"


class NetworkError(JiffyError):
    """The sandbox's network failed, which ends it."""

    code = "network"


class CancelledError(JiffyError):
    """The library gave up its work. Whoever cancelled that gets asyncio's error instead."""

    code = "cancelled"


class CommandError(JiffyError):
    """What Result.check raises."""

    code = "command"

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (*self.args, self.result)


class CodeError(JiffyError):
    """What Execution.check raises."""

    code = "code"

    def __init__(self, message: str, execution: Execution) -> None:
        super().__init__(message)
        self.execution = execution

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (*self.args, self.execution)


BY_CODE = {kind.code: kind for kind in JiffyError.__subclasses__()} | {"no_kvm": NoKvmError}

_USUAL_CLASSES: dict[int, type[OSError]] = {
    errno.EISDIR: IsADirectoryError,
    errno.ENOTDIR: NotADirectoryError,
    errno.EACCES: PermissionError,
    errno.EPERM: PermissionError,
    errno.EEXIST: FileExistsError,
}


@functools.cache
def _combine(code: str, number: int) -> type[JiffyError]:
    def reduce(error: JiffyError) -> tuple[object, ...]:
        return make_error, (error.code, str(error), error.errno)

    bases = BY_CODE.get(code, JiffyError), _USUAL_CLASSES[number]
    return type(bases[0].__name__, bases, {"__reduce__": reduce, "__module__": __name__})


def make_error(code: str, message: str, number: int | None) -> JiffyError:
    """It has the class for its code, and the one that Python gives its errno."""
    kind = BY_CODE.get(code, JiffyError)
    if number and number in _USUAL_CLASSES and not issubclass(kind, OSError):
        kind = _combine(code, number)
    error = kind(message)
    error.errno = number or None
    return error
