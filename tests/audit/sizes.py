"""Lines of code, by cloc, grouped by the rights that they run with. A file's folder tells which."""

import json
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CORE = ["vmm", "devices", "snapshot", "jailer"]
JAILED = [
    f"host/helpers/{name}"
    for name in ("stack", "proxy", "folders", "import", "unpack", "receive", "tar")
]
NETWORKED = ["host/helpers/gateway"]
UNTRUSTED = "host/library/untrusted"

# What else has the caller's rights and parses hostile bytes. Each needs a stream or a file, or is
# not part of the library.
OTHER_PARSERS = [
    "common/text.c",
    "common/wire/channel.c",
    "common/wire/files/tree_entry.c",
    "common/wire/files/tree_receive.c",
    "sdk/cli/print/encode.c",
    "sdk/cli/network.c",
    "sdk/python/jiffyvm/_cell.py",
    "sdk/python/jiffyvm/mcp/_excerpt.py",
]

# The same in the server, which only those who ask for it run. It also reads its clients' requests.
SERVER_PARSERS = [
    f"sdk/python/jiffyvm/serve/_{name}.py"
    for name in ("accounts", "ports", "usage", "build", "fields", "streams", "transfers")
]

Counts = dict[Path, int]


def count_files() -> Counts:
    command = ["cloc", "--json", "--by-file", "--skip-uniqueness", "--force-lang=C,asl"]
    command += ["--include-lang=C,C/C++ Header,Python", *CORE, "common", "host", "sdk"]
    counts = json.loads(subprocess.check_output(command, cwd=ROOT))
    return {Path(name): each["code"] for name, each in sorted(counts.items()) if "/" in name}


def within(counts: Counts, *folders: str) -> set[Path]:
    return {path for path in counts if any(map(path.is_relative_to, folders))}


def total(counts: Counts, paths: set[Path]) -> int:
    return sum(counts[path] for path in paths)


def by_folder(counts: Counts, folders: list[str]) -> dict[str, int]:
    return {f"`{folder}/`": total(counts, within(counts, folder)) for folder in folders}


def shared_code_of(counts: Counts, paths: set[Path]) -> set[Path]:
    """What they include of common/, at any depth, with the source of each header."""
    found: set[Path] = set()
    pending = list(paths)
    while pending:
        for name in re.findall(r'#include "(common/.*)"', (ROOT / pending.pop()).read_text()):
            new = ({Path(name), Path(name).with_suffix(".c")} & counts.keys()) - found
            found |= new
            pending += new
    return found


def core(counts: Counts) -> dict[str, int]:
    shared = shared_code_of(counts, within(counts, *CORE))
    return by_folder(counts, CORE) | {"what they use of `common/`": total(counts, shared)}


def jailed_helpers(counts: Counts) -> dict[str, int]:
    shared = within(counts, "host/helpers") - within(counts, *JAILED, *NETWORKED)
    return by_folder(counts, JAILED) | {"what all helpers share": total(counts, shared)}


def unjailed(counts: Counts) -> set[Path]:
    return within(counts, "common", "host", "sdk") - within(counts, "host/helpers")


def with_callers_rights(counts: Counts) -> dict[str, int]:
    folders = {
        "common" if p.parts[0] == "common" else "/".join(p.parts[:2]) for p in unjailed(counts)
    }
    return by_folder(counts, sorted(folders))


def hostile_parsers(counts: Counts) -> dict[str, int]:
    """A source counts with its header."""
    others = {
        f"`{name}`": total(counts, {Path(name), Path(name).with_suffix(".h")} & counts.keys())
        for name in OTHER_PARSERS
    }
    return by_folder(counts, [UNTRUSTED]) | others


def server_parsers(counts: Counts) -> dict[str, int]:
    return {f"`{name}`": counts[Path(name)] for name in SERVER_PARSERS}
