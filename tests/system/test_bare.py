"""The cmocka programs of tests/bare, which need KVM as these tests do."""

import subprocess

import pytest
from harness import BUILD

pytestmark = pytest.mark.second_lane

PROGRAMS = [path for path in sorted(BUILD.glob("tests/bare/test_*")) if not path.suffix]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.name)
def test_bare_metal_guests(fresh, program):
    result = subprocess.run([program], env=fresh.environment, capture_output=True, text=True)
    log = result.stdout + result.stderr
    assert result.returncode == 0, log
    assert "[  PASSED  ]" in log
    assert "SKIPPED" not in log
