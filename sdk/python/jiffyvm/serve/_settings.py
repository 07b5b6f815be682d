"""What the operator has decided: the flags of jiffy-serve, and the file of keys."""

import argparse
import dataclasses
import hashlib
import os
import re
import secrets
from pathlib import Path

from .. import __version__
from .. import _values as values
from ..errors import InvalidError
from ..options import SandboxOptions

DEFAULT_BASE = "python:3.12"

_KEY = re.compile(r"e2b_[0-9a-f]{32,128}")  # some SDKs take no other form
_TENANT = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_DOMAIN = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)*(:\d{1,5})?")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(text: str) -> int:
    if not (match := re.fullmatch(r"([1-9]\d{0,3})([smhd]?)|([1-9]\d{0,7})s?", text)):
        raise argparse.ArgumentTypeError(f"it takes a time such as 90s, 30m or 24h, not {text!r}")
    return int(match[3]) if match[3] else int(match[1]) * _UNITS[match[2]]


def _size(text: str) -> int:
    try:
        return values.size("it", text)
    except InvalidError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _count(text: str) -> int:
    if not re.fullmatch(r"\d{1,6}", text):
        raise argparse.ArgumentTypeError(f"it takes a whole number, not {text!r}")
    return int(text)


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not re.fullmatch(r"\d{1,5}", port) or int(port) > 65535:
        raise argparse.ArgumentTypeError(f"it takes ADDRESS:PORT, not {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)


def _domain(text: str) -> str:
    if not _DOMAIN.fullmatch(text.lower()):
        raise argparse.ArgumentTypeError(f"it takes a name such as sandbox.example, not {text!r}")
    return text.lower()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jiffy serve", description="Serves E2B's API on this machine.", allow_abbrev=False
    )
    add = parser.add_argument
    add("--version", action="version", version=f"jiffy-serve {__version__}")
    add(
        "--make-base",
        nargs="?",
        const=DEFAULT_BASE,
        metavar="IMAGE",
        help=f"make the template 'base' from an image (default: {DEFAULT_BASE}), and exit",
    )
    add(
        "--listen",
        type=_address,
        default="127.0.0.1:3000",
        metavar="ADDRESS:PORT",
        help="default: %(default)s",
    )
    add("--domain", type=_domain, metavar="NAME[:PORT]", help="of sandboxes (default: localhost)")
    add("--certificate", type=Path, metavar="FILE", help="serve TLS; it must be for *.DOMAIN")
    add("--certificate-key", type=Path, metavar="FILE", help="unless that file has it too")
    add(
        "--keys",
        type=Path,
        metavar="FILE",
        help="a name and a key in each line (default: one is made)",
    )
    add("--state", type=Path, metavar="FOLDER", help="default: serve, in Jiffy's state folder")
    add(
        "--template",
        action="append",
        default=[],
        metavar="NAME",
        help="offer this snapshot or image too",
    )
    add(
        "--warm",
        type=_count,
        default=2,
        metavar="N",
        help="VMs ready for each template (default: 2)",
    )

    add = parser.add_argument_group("each VM").add_argument
    add("--net", action="store_true", help="may reach all that is public (default: nothing)")
    add("--allow", action="append", default=[], metavar="RULE", help="may reach only these")
    add(
        "--registry",
        action="append",
        default=[],
        metavar="HOST",
        help="builds may fetch images there",
    )
    add("--cpus", type=_count, metavar="N", help="unless its template says otherwise (default: 1)")
    add("--memory", type=_size, metavar="SIZE", help="likewise (default: 512M)")
    add("--kernel", type=Path, metavar="FILE", help="for templates that are booted here")
    add("--unsafe-without", action="append", metavar="WALL", help="do without one wall of the jail")

    add = parser.add_argument_group("each key").add_argument
    add("--max-sandboxes", type=_count, default=20, metavar="N", help="running (default: 20)")
    add(
        "--max-memory",
        type=_size,
        default="16G",
        metavar="SIZE",
        help="of those in all (default: 16G)",
    )
    add("--max-cpus", type=_count, default=8, metavar="N", help="of a template (default: 8)")
    add(
        "--max-lifetime",
        type=_seconds,
        default="24h",
        metavar="TIME",
        help="without a pause (default: 24h)",
    )
    add(
        "--max-stored",
        type=_count,
        default=100,
        metavar="N",
        help="paused sandboxes and templates (default: 100)",
    )
    add(
        "--max-upload",
        type=_size,
        default="1G",
        metavar="SIZE",
        help="of one request (default: 1G)",
    )
    return parser


def jiffy_home() -> Path:
    """As the library finds it."""
    if home := os.environ.get("JIFFY_HOME"):
        return Path(home)
    data = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (data if data.is_absolute() else Path.home() / ".local/share") / "jiffy"


@dataclasses.dataclass
class Settings:
    make_base: str | None
    listen: tuple[str, int]
    domain: str | None
    certificate: Path | None
    certificate_key: Path | None
    keys: Path | None
    state: Path
    template: list[str]
    warm: int
    allow: list[str]
    registry: list[str]
    cpus: int | None
    memory: int | None
    kernel: Path | None
    unsafe_without: list[str] | None
    max_sandboxes: int
    max_memory: int
    max_cpus: int
    max_lifetime: int
    max_stored: int
    max_upload: int

    @classmethod
    def parse(cls) -> "Settings":
        flags = vars(_parser().parse_args())
        rules = [rule.strip().lower() for rule in flags["allow"]]
        is_open = flags.pop("net")
        flags["allow"] = rules or (["*"] if is_open else [])
        flags["state"] = flags["state"] or jiffy_home() / "serve"
        return cls(**flags)

    @property
    def machine(self) -> SandboxOptions:
        return {
            "cpus": self.cpus,
            "memory": self.memory,
            "kernel": self.kernel,
            "unsafe_without": self.unsafe_without,
        }


class Keys:
    """Each key belongs to a tenant, whose name owns its sandboxes. So a key can be replaced."""

    def __init__(self, settings: Settings) -> None:
        path = settings.keys or settings.state / "keys"
        if not settings.keys and not path.exists():
            draft = path.with_suffix(".new")
            draft.touch(0o600)
            draft.write_text(f"default e2b_{secrets.token_hex(20)}\n")
            draft.rename(path)
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
        except UnicodeError:
            raise InvalidError(f"{path} is not UTF-8; save it as that") from None
        self._tenants: dict[bytes, str] = {}
        keys = []
        for number, line in enumerate(lines, 1):
            if words := line.partition("#")[0].split():
                keys.append(self._add(words, f"{path}:{number}"))
        if not keys:
            raise InvalidError(f"{path} has no key")
        self.shown = keys[0] if not settings.keys else f"<a key from {path}>"

    def _add(self, words: list[str], place: str) -> str:
        if len(words) != 2 or not _TENANT.fullmatch(words[0]) or not _KEY.fullmatch(words[1]):
            raise InvalidError(
                f"{place}: a line is a name and a key, which is e2b_ and 32 or more of 0-9 and "
                "a-f, in a file that is saved as UTF-8"
            )
        if self.tenant(words[1]) not in (None, words[0]):
            raise InvalidError(f"{place}: this key has another name already")
        self._tenants[hashlib.sha256(words[1].encode()).digest()] = words[0]
        return words[1]

    def tenant(self, key: str) -> str | None:
        """By its digest, so that the time that this takes tells nothing of a key."""
        return self._tenants.get(hashlib.sha256(key.encode()).digest())
