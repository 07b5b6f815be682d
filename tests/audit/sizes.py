"""Lines of code, by cloc: of the trusted core, and of the other host code that faces a guest."""

import json
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CORE = ["vmm", "devices", "snapshot", "jailer"]


def count_files() -> dict[Path, int]:
    command = ["cloc", "--json", "--by-file", "--skip-uniqueness", "--force-lang=C,asl"]
    command += ["--include-lang=C,C/C++ Header,Python", *CORE, "common", "guest", "host", "sdk"]
    counts = json.loads(subprocess.check_output(command, cwd=ROOT))
    return {Path(name): each["code"] for name, each in sorted(counts.items()) if "/" in name}


def core(counts: dict[Path, int]) -> dict[str, int]:
    return {
        f"{folder}/": sum(lines for path, lines in counts.items() if path.parts[0] == folder)
        for folder in CORE
    }


def facing(counts: dict[Path, int], verb: str) -> dict[str, int]:
    """Each source whose opening comment has the verb and "guest-controlled", with its header."""
    found = {}
    for path, lines in counts.items():
        comment = re.split(r'\*/|"""\n', (ROOT / path).read_text(), maxsplit=1)[0]
        opening = re.sub(r"[\s*]+", " ", comment).lower()
        is_outside = path.suffix in (".c", ".py") and path.parts[0] not in CORE
        if is_outside and f"{verb} guest-controlled" in opening:
            found[str(path)] = lines + counts.get(path.with_suffix(".h"), 0)
    return found
