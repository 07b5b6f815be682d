"""Runs each command, or each piece of Python, in a virtual machine of its own.

    with jiffyvm.Pool("python", size=4) as pool:
        print(pool.run(["python3", "-c", "print(6 * 7)"], timeout=10).stdout)

Sandbox, Pool and Snapshot block. AsyncSandbox, AsyncPool and AsyncSnapshot are for asyncio.
"""

from . import _library, images, volumes
from ._blocking import Files, Pool, Process, Sandbox, Snapshot, Watcher
from ._doctor import doctor, host_facts
from ._files import AsyncFiles
from ._pool import AsyncPool
from ._process import AsyncProcess
from ._sandbox import AsyncSandbox, AsyncSnapshot
from ._vms import vms
from ._watcher import AsyncWatcher
from .errors import (
    CancelledError,
    CodeError,
    CommandError,
    DamagedError,
    ExistsError,
    GuestError,
    HostError,
    IncompatibleError,
    InvalidError,
    JailError,
    JiffyError,
    LimitError,
    MonitorError,
    NetworkError,
    NoKvmError,
    NotFoundError,
    SetupError,
    StateError,
    SystemCallError,
)
from .options import Secret
from .results import (
    Change,
    Check,
    Display,
    Execution,
    ExecutionError,
    FileEvent,
    FileInfo,
    Frame,
    Output,
    Port,
    ProcessInfo,
    Result,
    SnapshotInfo,
    Statistics,
    VmInfo,
    VolumeInfo,
)

__version__ = _library.text(_library.lib.jiffy_version())
__all__ = [
    "AsyncFiles",
    "AsyncPool",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncSnapshot",
    "AsyncWatcher",
    "CancelledError",
    "Change",
    "Check",
    "CodeError",
    "CommandError",
    "DamagedError",
    "Display",
    "Execution",
    "ExecutionError",
    "ExistsError",
    "FileEvent",
    "FileInfo",
    "Files",
    "Frame",
    "GuestError",
    "HostError",
    "IncompatibleError",
    "InvalidError",
    "JailError",
    "JiffyError",
    "LimitError",
    "MonitorError",
    "NetworkError",
    "NoKvmError",
    "NotFoundError",
    "Output",
    "Pool",
    "Port",
    "Process",
    "ProcessInfo",
    "Result",
    "Sandbox",
    "Secret",
    "SetupError",
    "Snapshot",
    "SnapshotInfo",
    "StateError",
    "Statistics",
    "SystemCallError",
    "VmInfo",
    "VolumeInfo",
    "Watcher",
    "doctor",
    "host_facts",
    "images",
    "vms",
    "volumes",
]
