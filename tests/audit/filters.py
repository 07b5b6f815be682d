"""What a compiled seccomp filter allows, found by running it and not by reading its policy."""

import functools
import operator
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Classic BPF, from linux/bpf_common.h, and struct seccomp_data, from linux/seccomp.h.
LOAD, AND, JUMP, IF_EQUAL, RETURN = 0x20, 0x54, 0x05, 0x15, 0x06
COMPARISONS = {IF_EQUAL: operator.eq, 0x25: operator.gt, 0x35: operator.ge}
X86_64 = 0xC000003E
ALLOW = 0x7FFF0000
CALLS_MAX = 1024

Filter = list[tuple[int, ...]]


def read_filters(source: Path) -> dict[str, Filter]:
    """By kind of thread, from the C that compile-policy has printed."""
    kinds = re.findall(r"^ +JAIL_THREAD_(\w+),", (ROOT / "jailer/jail.h").read_text(), re.M)
    tables = re.findall(r"jail_filter_\d+\[] = {(.*?)};", source.read_text(), re.S)
    return {
        kind.lower(): [
            tuple(int(field, 0) for field in step.split(","))
            for step in re.findall(r"{(.*?)}", table)
        ]
        for kind, table in zip(kinds, tables, strict=True)
    }


@functools.cache
def call_names() -> dict[int, str]:
    macros = subprocess.check_output(["gcc", "-E", "-dM", "-"], input=b"#include <asm/unistd.h>")
    return {int(number): name for name, number in re.findall(r"__NR_(\w+) (\d+)", macros.decode())}


@functools.cache
def ioctl_names() -> dict[int, str]:
    """Has the compiler work out the numbers of the requests that the policy names."""
    names = re.findall(r"IOCTL\(([A-Z]\w+)\)", (ROOT / "jailer/policy.c").read_text())
    source = "".join(f"#include <linux/{name}.h>\n" for name in ("if_tun", "userfaultfd"))
    source += f'#include "{ROOT}/jailer/pre_fault.h"\n'
    source += "".join(f"unsigned long value_{name} = {name};\n" for name in names)
    assembly = subprocess.check_output(["gcc", "-S", "-xc", "-o-", "-"], input=source, text=True)
    found = re.findall(r"value_(\w+):\s+\.quad\s+(\d+)", assembly)
    return {int(number): name for name, number in found}


def allowed_ways(program: Filter, call: int) -> set[frozenset[int]]:
    """Runs the filter with unknown arguments. Gives the values demanded on each way to ALLOW."""
    known = {0: call, 4: X86_64}  # by offset
    ways = set()
    # Each state: the next instruction, what was loaded and from where, and the demands so far.
    pending: list[tuple[int, int | None, int, frozenset[tuple[int, int]]]] = [
        (0, None, 0, frozenset())
    ]
    seen = set()
    while pending:
        if (state := pending.pop()) in seen:
            continue
        seen.add(state)
        position, value, offset, demands = state
        code, if_true, if_false, constant = program[position]
        position += 1
        if code == RETURN:
            ways |= {frozenset(dict(demands).values())} if constant == ALLOW else set()
        elif code == LOAD:
            pending.append((position, (known | dict(demands)).get(constant), constant, demands))
        elif code == AND:
            masked = 0 if constant == 0 else None if value is None else value & constant
            pending.append((position, masked, offset, demands))
        elif code == JUMP:
            pending.append((position + constant, value, offset, demands))
        elif code == IF_EQUAL and value is None:
            pending.append((position + if_true, value, offset, demands | {(offset, constant)}))
            pending.append((position + if_false, value, offset, demands))
        elif code in COMPARISONS and value is not None:
            holds = COMPARISONS[code](value, constant)
            pending.append((position + (if_true if holds else if_false), value, offset, demands))
        else:
            raise SystemExit(f"audit: cannot interpret the filter's instruction {code:#x}")
    return ways


def allowed(program: Filter) -> tuple[set[str], set[str]]:
    """The system calls, with a star if only some arguments pass, and the ioctls."""
    calls, ioctls = set(), set()
    for number in range(CALLS_MAX):
        name = call_names().get(number, str(number))
        if ways := allowed_ways(program, number):
            calls.add(name if frozenset() in ways else name + "*")
        if name == "ioctl":
            ioctls = {ioctl_names().get(value, hex(value)) for way in ways for value in way}
    return calls, ioctls
