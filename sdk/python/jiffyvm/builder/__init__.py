"""Makes images from Dockerfiles, for `jiffyvm.images.build` and for `jiffy build`."""

import importlib.util
import pathlib
import re

from .. import _values as values
from .._values import Path
from ..errors import HostError, InvalidError
from ..options import BuildOptions

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


async def build_image(name: str, context: Path, options: BuildOptions) -> None:
    values.refuse_unknown(options, BuildOptions.__optional_keys__)
    if not _NAME.fullmatch(name):  # the store would say so only after all the work
        raise InvalidError(
            f"{name!r} is not a valid image name; use up to 64 letters, digits, dots, dashes and "
            "underscores, starting with a letter or a digit"
        )
    if not importlib.util.find_spec("e2b_dockerfile_utils"):
        raise HostError("building takes Python 3.11 or later, and jiffyvm with its extra, [build]")
    from ._builder import Builder

    await Builder(pathlib.Path(context), options).build(name)
