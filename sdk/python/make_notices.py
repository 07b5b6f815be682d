"""Writes the wheel's NOTICES.txt: whose work each file holds, in which version, on what terms.

The linker's maps say what went into each program, and dpkg says where that came from.
"""

import argparse
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

COMMON_LICENSES = Path("/usr/share/common-licenses")
RULE = "=" * 80

INTRODUCTION = """\
Jiffy is by The Jiffy developers. No licence has been chosen for it yet.

This package also carries work of others, each under its own licence, as Debian
built it. The list below names each of Debian's source packages, and the files
here that hold some of it. Their copyright notices follow, and then the licences
that those refer to. To get a source on Debian, run

  apt-get source NAME=VERSION

Versions that have left Debian's archive are at https://snapshot.debian.org/.
"""


class Source(NamedTuple):
    """One of Debian's source packages."""

    name: str
    version: str


@dataclass
class Use:
    files: set[str] = field(default_factory=set)  # of the wheel
    notices: set[str] = field(default_factory=set)  # its binary packages may each have their own


Uses = defaultdict[Source, Use]


def package_of(path: Path) -> str:
    """dpkg knows some files of /usr/lib and /usr/bin only by their names in /lib and /bin."""
    real = str(path.resolve())
    for name in (real, real.removeprefix("/usr")):
        search = subprocess.run(["dpkg-query", "--search", name], capture_output=True, text=True)
        if owner := re.search(r"^(\S+): /", search.stdout, re.M):
            return owner[1]
    sys.exit(f"no Debian package holds {real}, so its licence is unknown; build with Debian's")


def show(package: str, name: str) -> str:
    command = ["dpkg-query", "--show", f"--showformat=${{{name}}}", package]
    return subprocess.check_output(command, text=True)


def add_file(uses: Uses, path: Path, holders: set[str]) -> None:
    """Records that these files of the wheel hold all or part of an installed package's file."""
    package = package_of(path)
    use = uses[Source(show(package, "source:Package"), show(package, "source:Version"))]
    use.files |= holders
    notice = Path("/usr/share/doc", show(package, "Package"), "copyright")
    use.notices.add(notice.read_text(encoding="utf-8"))
    # What Debian itself linked statically, as glibc into BusyBox.
    for name, version in re.findall(r"(\S+) \(= (\S+)\)", show(package, "Built-Using")):
        uses[Source(name, version)].files |= holders


def add_kernel(uses: Uses, notice: Path, holders: set[str]) -> None:
    """`notice` is from unpack_kernel.py."""
    source, text = notice.read_text(encoding="utf-8").split("\n", 1)
    use = uses[Source(*source.split())]
    use.files |= holders
    use.notices.add(text)


def linked_into(program: Path) -> set[Path]:
    """The system's archives and objects that gave it code. The build's own have relative paths."""
    linker_map = Path(f"{program}.map").read_text()
    archives = re.findall(r"^(/.+?\.a)\(", linker_map, re.M)
    objects = re.findall(r"^LOAD (/.+\.o)$", linker_map, re.M)
    return {Path(name).resolve() for name in archives + objects}


def section(title: str, text: str) -> str:
    return f"\n{RULE}\n{title}\n{RULE}\n\n{text.rstrip()}\n"


def compose(uses: Uses) -> str:
    listing = ""
    for source, use in sorted(uses.items()):
        listing += f"\n{source.name} {source.version}\n"
        listing += "".join(f"  {name}\n" for name in sorted(use.files))

    notices = ""
    for name in sorted({source.name for source in uses}):
        texts = {text for source in uses if source.name == name for text in uses[source].notices}
        if not texts:
            sys.exit(f"the wheel holds some of {name}, but no file here has its notice")
        notices += section(f"Notice of {name}", "\n".join(sorted(texts)))

    licences = ""
    for name in sorted(set(re.findall(rf"{COMMON_LICENSES}/([\w.-]*\w)", notices))):
        path = COMMON_LICENSES / name
        licences += section(f"Text of {path}", path.read_text(encoding="utf-8"))
    return INTRODUCTION + listing + notices + licences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, meaning in {
        "--linked": "a program of this build, with PATH.map beside it",
        "--copied": "a file of an installed package",
        "--kernel": "a kernel's notice",
    }.items():
        parser.add_argument(
            option, nargs=2, action="append", metavar=("PATH", "FILE_IN_WHEEL"), help=meaning
        )
    parser.add_argument("output", type=Path)
    options = parser.parse_args()

    holders: defaultdict[Path, set[str]] = defaultdict(set)
    for program, holder in options.linked:
        for path in linked_into(Path(program)):
            holders[path].add(holder)
    for original, holder in options.copied:
        holders[Path(original)].add(holder)

    uses: Uses = defaultdict(Use)
    for path, names in holders.items():
        add_file(uses, path, names)
    for notice, holder in options.kernel:
        add_kernel(uses, Path(notice), {holder})
    options.output.write_text(compose(uses), encoding="utf-8")


if __name__ == "__main__":
    main()
