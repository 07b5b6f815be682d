"""What calls return. Carries guest-controlled bytes: all output, names and values in them."""

from dataclasses import dataclass, field
from typing import Literal

from ._compatibility import Self
from .errors import CodeError, CommandError

_QUOTED = 1000  # characters from the guest in an exception's message


def printable(text: str) -> str:
    """The end of a guest's text, made safe to show on a terminal."""
    shown = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text[-_QUOTED:])
    return "".join(shown).strip()


@dataclass(slots=True)
class Output:
    """A piece of output. A character that is split between pieces is in the later one's `text`."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    text: str


class _Streams:
    """Gives both streams as text."""

    __slots__ = ()
    stdout_bytes: bytes
    stderr_bytes: bytes

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


@dataclass(slots=True)
class Result(_Streams):
    """How a command ended."""

    exit_code: int  # its own, 128 + `signal`, or 124 after a time-out
    stdout_bytes: bytes
    stderr_bytes: bytes
    signal: int
    timed_out: bool
    oom_killed: bool
    truncated: bool  # output is missing, because of `output_limit` or `output_quota`
    output_quota_hit: bool
    duration: float  # seconds
    sandbox_id: str
    process_id: int = 0  # in the guest

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def check(self) -> Self:
        """Raises CommandError unless the command succeeded."""
        if self.ok:
            return self
        how = "timed out" if self.timed_out else f"ended with status {self.exit_code}"
        if self.output_quota_hit:
            how += " when its output passed `output_quota`"
        elif self.oom_killed:
            how += " when the guest ran out of memory"
        said = printable(self.stderr or self.stdout)
        raise CommandError(f"the command {how}" + (f": {said}" if said else ""), self)


@dataclass(slots=True)
class ProcessInfo:
    """A command that is running, or has ended lately."""

    id: int
    arguments: list[str]
    started: int  # seconds since 1970
    running: bool
    has_input: bool
    has_terminal: bool
    exit_code: int | None  # as in a Result, once it has ended
    signal: int
    timed_out: bool
    oom_killed: bool


@dataclass(slots=True)
class Display:
    """Something that the code showed, in each form that it offers."""

    text: str | None = None  # its repr
    is_value: bool = False  # of the last expression
    html: str | None = None
    markdown: str | None = None
    svg: str | None = None
    json: str | None = None  # as text
    latex: str | None = None
    javascript: str | None = None
    png: bytes | None = field(default=None, repr=False)
    jpeg: bytes | None = field(default=None, repr=False)
    pdf: bytes | None = field(default=None, repr=False)


@dataclass(slots=True)
class Frame:
    file: str
    line: int
    function: str
    source: str


@dataclass(slots=True)
class ExecutionError:
    """An exception that the code raised."""

    name: str
    message: str
    traceback: str  # as Python prints it
    frames: list[Frame]  # the innermost is last


@dataclass(slots=True)
class Execution(_Streams):
    """What run_code did."""

    value: str | None  # the repr of the last expression, unless that is None
    stdout_bytes: bytes
    stderr_bytes: bytes
    error: ExecutionError | None
    images: list[bytes] = field(repr=False)  # PNG files
    timed_out: bool
    truncated: bool
    state_lost: bool  # the interpreter ended, and the next call starts another
    restarted: bool  # it had ended since the last call, so this one ran without its variables
    duration: float
    oom_killed: bool = False  # the guest ran out of memory, and that ended the interpreter
    displays: list[Display] = field(default_factory=list, repr=False)  # in the order shown

    @property
    def rich(self) -> Display:
        """The value of the last expression in all its forms. Without one, each is None."""
        return next((shown for shown in self.displays if shown.is_value), Display())

    @property
    def ok(self) -> bool:
        return not (self.error or self.timed_out or self.state_lost)

    def check(self) -> Self:
        """Raises CodeError unless the code ran to its end."""
        if self.timed_out:
            raise CodeError("the code timed out", self)
        if self.error:
            said = printable(f"{self.error.name}: {self.error.message}")
            raise CodeError(f"the code raised {said}", self)
        if self.oom_killed:
            raise CodeError("the guest ran out of memory and killed the interpreter", self)
        if self.state_lost:
            raise CodeError("the interpreter ended, by a crash or an exit", self)
        return self


@dataclass(slots=True)
class FileInfo:
    name: str
    type: Literal["file", "folder", "symlink", "other"]
    size: int
    mode: int
    uid: int
    gid: int
    modified: float  # seconds since 1970


@dataclass(slots=True)
class FileEvent:
    """The path is relative to the watched folder. A file that is renamed is created anew."""

    kind: Literal["created", "written", "removed", "renamed", "changed"]
    path: str


@dataclass(slots=True)
class Port:
    address: str
    host: int
    guest: int


@dataclass(slots=True)
class Change:
    """In an overlay. The path is relative to its top."""

    kind: Literal["added", "changed", "deleted"]
    path: str


@dataclass(slots=True)
class Statistics:
    """The fields of jiffy_statistics, which jiffy.h explains."""

    snapshot: str
    restore: str
    ports: list[Port]
    monitor_pid: int
    cpus: int
    memory_size: int
    started: int
    paused: bool
    pages_mapped: int
    pages_served: int
    pages_dirtied: int
    jail_us: int
    restore_us: int
    reseed_us: int
    checkpoint_pause_us: int
    disk_written: int
    disk_quota_hit: bool
    network_sent: int
    network_received: int
    network_refused: int
    hibernated: bool = False
    lifetime_left: float | None = None  # seconds


@dataclass(slots=True)
class VmInfo:
    """The fields of jiffy_vm_info, which jiffy.h explains."""

    id: str
    snapshot: str
    kind: Literal["plain", "kept", "pooled", "setup", "bare", "hibernated"]
    labels: dict[str, str]
    owner: str
    owner_pid: int
    monitor_pid: int
    cpus: int
    memory_size: int
    started: int
    cpu_us: int
    memory_used: int
    memory_shared: int
    disk_used: int
    network_sent: int
    network_received: int


@dataclass(slots=True)
class SnapshotInfo:
    name: str
    image: str
    cpus: int
    memory_size: int
    disk_size: int
    stored_size: int
    created: int  # seconds since 1970
    entrypoint: list[str]
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)  # these three are its image's
    cwd: str = ""
    user: str = ""
    checksum: int = 0  # tells it from any other snapshot, of this name too


@dataclass(slots=True)
class VolumeInfo:
    size: int
    stored_size: int
    created: int
    has_writer: bool
    has_readers: bool


@dataclass(slots=True)
class Check:
    """One line of `jiffy doctor`."""

    name: str
    verdict: Literal["good", "limited", "broken"]
    detail: str
