"""A short run of each fuzzer, from its seeds alone."""

import pytest
from fuzzers import NAMES, fuzz

RUNS = {"import": 500}  # each of its runs writes a file system


@pytest.mark.parametrize("name", NAMES)
def test_a_fuzzer_finds_nothing(name, tmp_path):
    runs = RUNS.get(name, 5000)
    result = fuzz(name, tmp_path, "-seed=1", f"-runs={runs}", "-len_control=0")
    assert result.returncode == 0, result.stderr[-6000:]
    assert f"Done {runs} runs" in result.stderr
