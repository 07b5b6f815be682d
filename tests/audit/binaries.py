"""What each built program links, and how it is hardened."""

import re
import subprocess
from pathlib import Path


def output(*command: str | Path, folder: Path) -> str:
    return subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.DEVNULL)


def link_inputs(build: Path, program: str) -> list[str]:
    words = output("ninja", "-t", "commands", "-s", program, folder=build).split()
    return [word for word in words if word.endswith((".o", ".a"))]


def libraries(build: Path, program: str) -> list[str]:
    dynamic = output("readelf", "--dynamic", program, folder=build)
    shared = re.findall(r"\(NEEDED\).*\[(lib.*?)\.so", dynamic)
    static = [Path(word).stem for word in link_inputs(build, program) if word.startswith("/")]
    return sorted({"libc", *shared, *static})


def hardening(build: Path, program: str) -> dict[str, bool]:
    """The last two are judged by what our own objects call, since a static libc has both anyway."""
    headers = output("readelf", "--wide", "--segments", "--dynamic", program, folder=build)
    own = [word for word in link_inputs(build, program) if not word.startswith("/")]
    imports = output("nm", "--undefined-only", *own, folder=build)
    return {
        "PIE": "file type is DYN" in headers,
        "full RELRO": "GNU_RELRO" in headers and "BIND_NOW" in headers,
        "no executable stack": re.search(r"GNU_STACK.* RW  ", headers) is not None,
        "stack protector": "__stack_chk_fail" in imports,
        "FORTIFY": re.search(r"__\w+_chk$", imports, re.M) is not None,
    }
