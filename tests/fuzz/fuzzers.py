"""Finds the fuzzers, and runs one."""

import os
import subprocess
import tempfile
from pathlib import Path

from seeds import SEEDS

PROGRAMS = Path(os.environ["JIFFY_BUILD"]) / "tests/fuzz"
NAMES = sorted(path.stem.removeprefix("fuzz_") for path in Path(__file__).parent.glob("fuzz_*.c"))
FINDINGS = PROGRAMS / "findings"
CORPORA = PROGRAMS / "corpora"
LENGTHS = {"import": 16384, "tar": 16384}  # a tar file has 512 bytes for each name
SETTINGS = {"ASAN_OPTIONS": "quarantine_size_mb=16"}  # no run frees more, and it spares page faults


def fuzz(name, corpus, *options, profile=os.devnull):
    """Adds the seeds to the corpus, and what the fuzzer finds of interest."""
    corpus.mkdir(parents=True, exist_ok=True)
    FINDINGS.mkdir(exist_ok=True)
    for number, seed in enumerate(SEEDS.get(name, ())):
        (corpus / f"seed-{number}").write_bytes(seed)
    # Clang 14's ASan crashes at random on hosts with 32 bits of address randomization.
    command = ["setarch", "--addr-no-randomize", PROGRAMS / f"fuzz_{name}", corpus, *options]
    command += [f"-max_len={LENGTHS.get(name, 4096)}", "-timeout=25"]
    command += [f"-artifact_prefix={FINDINGS}/{name}-"]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as work:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
            cwd=work,
            env={**SETTINGS, **os.environ, "JIFFY_HOME": work, "LLVM_PROFILE_FILE": str(profile)},
        )
