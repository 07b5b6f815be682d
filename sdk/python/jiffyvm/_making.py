"""Has the library make a snapshot, with a set-up that runs in Python."""

import queue
from collections.abc import Awaitable, Callable

from ._library import Handle, Pointer, call, ffi, lib
from ._source import snapshot_handle
from ._values import Struct
from ._waiting import Cancellation, in_thread, outcome, promise, start_thread


async def make_snapshot(
    name: bytes, machine: Struct, set_up: Callable[[Handle], Awaitable[None]]
) -> Handle:
    """The library works in a thread, and lends the booted machine to this caller meanwhile."""
    lent = promise()  # a Handle, or None if the boot failed
    verdict: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def lend(_context: Pointer, pointer: Pointer) -> bool:
        returned: queue.SimpleQueue[Pointer] = queue.SimpleQueue()
        handle = Handle(pointer, returned.put, "snapshot's machine")
        lent.set_result(handle)
        goes_on = verdict.get()
        handle.close(None if goes_on else lib.jiffy_sandbox_stop)
        returned.get()  # until no call is using it
        return goes_on

    def work() -> Handle:
        machine.fields.on_boot = _kept = ffi.callback("bool(void *, jiffy_sandbox *)", lend)
        try:
            return snapshot_handle(call(lib.jiffy_snapshot_create, name, machine.fields))
        finally:
            if not lent.done():
                lent.set_result(None)

    cancellation = Cancellation()
    made = start_thread(cancellation.covering(work))
    try:
        if handle := await outcome(lent):
            await set_up(handle)
    except BaseException:
        cancellation.trigger()
        verdict.put(False)
        if lent.done():  # so that the name is free again when the caller hears of it
            await in_thread(made.exception)
        raise
    verdict.put(True)
    try:
        return await outcome(made)
    except BaseException:  # it may be too late to stop the library, so wait, and undo its work
        cancellation.trigger()
        await in_thread(lambda: made.exception() or lib.jiffy_snapshot_remove(name, ffi.NULL))
        raise
