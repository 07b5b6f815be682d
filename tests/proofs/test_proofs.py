"""Frama-C proves the contracts in this folder on the shipped source, and not without its checks.

For each function it also proves that no access is out of bounds, that no signed or unsigned
arithmetic overflows, and that the function ends.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MULTIARCH = "/usr/include/x86_64-linux-gnu"
PROOFS = {
    "translation": "bits_before bitmap_fill guest_memory_below_gap guest_memory_pointer",
    "walk": "available_entry used_entry has_feature area_is_valid virtqueue_layout_is_valid"
    " load_available store_used add_buffer walk_chain",
}
SOURCES = {"translation": "devices/guest_memory.c", "walk": "devices/virtqueue.c"}
CHECKS = [
    ("translation", "guest_memory_pointer", "offset >= limit || ", ""),
    ("translation", "guest_memory_pointer", " || size > limit - offset", ""),
    ("translation", "guest_memory_pointer", "size > limit - offset", "offset + size > limit"),
    ("translation", "guest_memory_pointer", "guest_memory_below_gap(memory);", "memory->size;"),
    ("translation", "guest_memory_pointer", " && size > 0", ""),
    ("walk", "virtqueue_layout_is_valid", "size <= VIRTQUEUE_SIZE_MAX && ", ""),
    (
        "walk",
        "virtqueue_layout_is_valid",
        "used_entry(size) + sizeof(uint16_t)",
        "used_entry(size)",
    ),
    ("walk", "add_buffer", "if (!bytes)", "if (0)"),
    ("walk", "add_buffer", "if (descriptor.len == 0)", "if (0)"),
    ("walk", "add_buffer", "descriptor.len > CHAIN_BYTES_MAX - ", "0 > CHAIN_BYTES_MAX - "),
    ("walk", "walk_chain", "buffers < VIRTQUEUE_SIZE_MAX && ", ""),
    ("walk", "walk_chain", " && table && ", " && "),
    ("walk", "walk_chain", " && index < table_size", ""),
    ("walk", "walk_chain", "!may_go_indirect || ", ""),
]


@pytest.fixture(scope="module")
def count_unproved(tmp_path_factory):
    environment = {**os.environ, "WHY3CONFIG": str(tmp_path_factory.mktemp("why3") / "why3.conf")}
    subprocess.run(["why3", "config", "detect"], env=environment, capture_output=True, check=True)

    def count(proof, functions, first=ROOT):
        """Sources in `first` take the place of the shipped ones."""
        includes = f"-I'{first}' -I'{ROOT}' -idirafter /usr/include -idirafter {MULTIARCH}"
        command = ["frama-c", "-c11", "-machdep=gcc_x86_64", f"-cpp-extra-args={includes}"]
        command += [ROOT / f"tests/proofs/{proof}.c", "-warn-unsigned-overflow", "-wp", "-wp-rte"]
        command += ["-wp-model=Typed+cast+ref", "-wp-prover=cvc4", "-wp-timeout=60", "-wp-par=1"]
        command += [f"-wp-fct={','.join(functions.split())}"]
        log = subprocess.check_output(command, cwd=first, env=environment, text=True)
        print(log)
        proved, goals = map(int, re.search(r"Proved goals: +(\d+) / (\d+)", log).groups())
        assert proved > 0
        return goals - proved

    return count


@pytest.mark.parametrize("proof", PROOFS)
def test_every_goal_is_proved(count_unproved, proof):
    assert count_unproved(proof, PROOFS[proof]) == 0


@pytest.mark.long
@pytest.mark.parametrize(("proof", "function", "check", "rest"), CHECKS)
def test_a_proof_fails_without_a_check(count_unproved, tmp_path, proof, function, check, rest):
    shutil.copytree(ROOT / "devices", tmp_path / "devices")
    source = tmp_path / SOURCES[proof]
    assert source.read_text().count(check) == 1
    source.write_text(source.read_text().replace(check, rest))
    assert count_unproved(proof, function, tmp_path) > 0
