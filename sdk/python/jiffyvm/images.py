"""Images: root disks, stored by name."""

from . import _values as values
from ._compatibility import Unpack
from ._library import call, call_for_names, lib
from ._values import Items, Path, Size
from ._waiting import finish, until_cancelled
from .builder import build_image
from .options import BuildOptions, import_struct


def add(
    name: str, source: Path, *, limit: Size | None = None, unsafe_without: Items | None = None
) -> None:
    """As `jiffy image import`: from "docker://python:3.12-slim", a folder, an archive or a disk."""
    arguments = values.encode("name", name), values.encode("source", source)
    options = import_struct(limit, unsafe_without)
    finish(until_cancelled(lambda: call(lib.jiffy_image_import_with, *arguments, options.fields)))


def build(name: str, context: Path = ".", **options: Unpack[BuildOptions]) -> None:
    """As `jiffy build`: follows a Dockerfile, with each step in a VM unless it is cached."""
    finish(build_image(name, context, options))


def names() -> list[str]:
    return call_for_names(lib.jiffy_image_list)


def remove(name: str) -> None:
    """Named snapshots of it keep working."""
    call(lib.jiffy_image_remove, values.encode("name", name))
