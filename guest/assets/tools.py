"""What the scripts in this folder share: their cache, running programs, and one-line failures."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path


class BuildError(Exception):
    """Says what failed and what to do about it."""


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "jiffy" / "kernels"


def run(command: Sequence[str | Path], given: bytes = b"", folder: Path | None = None) -> bytes:
    """Returns the standard output. Looks in sbin too, which an ordinary user's PATH lacks."""
    program = shutil.which(command[0], path=os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin")
    if not program:
        raise BuildError(f"{command[0]} is missing; ./dev build installs what the build needs")
    result = subprocess.run([program, *command[1:]], input=given, cwd=folder, capture_output=True)
    if result.returncode != 0:
        complaint = " ".join(result.stderr.decode(errors="replace").split())
        raise BuildError(f"{command[0]} failed: {complaint}")
    return result.stdout


def run_main(main: Callable[[], None]) -> None:
    try:
        main()
    except (BuildError, OSError) as error:
        sys.exit(f"{Path(sys.argv[0]).name}: {error}")
