"""Volumes: disks that outlast sandboxes, stored by name."""

from . import _values as values
from ._library import call, call_for_names, lib
from ._values import Items, Path, Size, Struct
from ._waiting import finish, until_cancelled
from .options import wall_flags
from .results import VolumeInfo


def create(
    name: str,
    *,
    size: Size | None = None,
    source: Path | None = None,
    unsafe_without: Items | None = None,
) -> None:
    """Empty, or filled from a folder or a tar file."""
    key = values.encode("name", name)
    options = Struct("jiffy_volume_options *")
    options.fields.volume_size = values.size("size", size)
    options.fields.source = options.text("source", source)
    options.fields.unsafe_without = wall_flags(unsafe_without)
    finish(until_cancelled(lambda: call(lib.jiffy_volume_create, key, options.fields)))


def describe(name: str) -> VolumeInfo:
    info = Struct("jiffy_volume_info *").fields
    call(lib.jiffy_volume_describe, values.encode("name", name), info)
    sizes = info.volume_size, info.stored_size
    return VolumeInfo(*sizes, info.created, info.has_writer, info.has_readers)


def names() -> list[str]:
    return call_for_names(lib.jiffy_volume_list)


def remove(name: str) -> None:
    """Raises StateError while it is in use."""
    call(lib.jiffy_volume_remove, values.encode("name", name))
