"""Every VM of this JIFFY_HOME, whichever program holds it."""

import dataclasses

from ._library import Pointer, call, entries, ffi, lib, pairs, text
from .results import VmInfo

_KINDS = {
    getattr(lib, f"JIFFY_VM_{name.upper()}"): name
    for name in ("plain", "kept", "pooled", "setup", "bare", "hibernated")
}


def _describe(info: Pointer) -> VmInfo:
    figures = {each.name: getattr(info, each.name) for each in dataclasses.fields(VmInfo)}
    figures |= {name: text(figures[name]) for name in ("id", "snapshot", "owner")}
    figures |= {"kind": _KINDS[info.kind], "labels": pairs(info.labels)}
    return VmInfo(**figures)


def vms() -> list[VmInfo]:
    """As `jiffy ps --all` and `jiffy stats`, with the oldest first. It waits for no guest."""
    return [_describe(info) for info in entries(ffi.gc(call(lib.jiffy_vm_list), lib.jiffy_free))]
