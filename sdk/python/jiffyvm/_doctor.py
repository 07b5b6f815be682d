"""Examines the host."""

from typing import Literal

from ._library import Pointer, ffi, lib, text
from .results import Check

_VERDICTS: tuple[Literal["good", "limited", "broken"], ...] = ("good", "limited", "broken")


def doctor() -> list[Check]:
    """The checks of `jiffy doctor`. Jiffy works here unless one is broken."""
    checks: list[Check] = []

    def report(_context: Pointer, check: Pointer) -> None:
        checks.append(Check(text(check.name), _VERDICTS[check.verdict], text(check.detail)))

    lib.jiffy_doctor(ffi.callback("void(void *, const jiffy_check *)", report), ffi.NULL)
    return checks


def host_facts() -> dict[str, str]:
    """What `jiffy doctor --report` adds for a bug report. Names may come and go."""
    facts: dict[str, str] = {}

    def report(_context: Pointer, name: Pointer, value: Pointer) -> None:
        facts[text(name)] = text(value)

    lib.jiffy_host_facts(ffi.callback("void(void *, const char *, const char *)", report), ffi.NULL)
    return facts
