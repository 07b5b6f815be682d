"""A short run of each fuzzer, from its seeds alone."""

import pytest
from fuzzers import NAMES, fuzz

RUNS = 5000


@pytest.mark.parametrize("name", NAMES)
def test_a_fuzzer_finds_nothing(name, tmp_path):
    result = fuzz(name, tmp_path, "-seed=1", f"-runs={RUNS}", "-len_control=0")
    assert result.returncode == 0, result.stderr[-6000:]
    assert f"Done {RUNS} runs" in result.stderr
