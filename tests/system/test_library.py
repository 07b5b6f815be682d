"""Runs the C programs that test libjiffy's public interface, in tests/library."""

import shutil
import subprocess

import pytest
from harness import BUILD


def run_program(clones, folder, name, *arguments, **settings):
    # Without address randomization, which newer kernels make too wide for ThreadSanitizer.
    result = subprocess.run(
        ["setarch", "-R", shutil.copy(BUILD / name, folder), *arguments],
        env={**clones.environment, "TEST_SNAPSHOT": clones.source[1], **settings},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(result.stdout)
    assert result.returncode == 0
    return result.stdout


def assert_all_passed(output, count):
    assert f"[  PASSED  ] {count} test(s)." in output


def test_sandboxes(base, folder):
    assert_all_passed(run_program(base, folder, "tests/library/test_sandbox"), 10)


def test_networks(base, world, folder):
    output = run_program(base, folder, "tests/library/test_network", TEST_LOG=f"{folder}/log")
    assert_all_passed(output, 3)


def test_pools_under_thread_sanitizer(base, folder):
    assert_all_passed(run_program(base, folder, "tests/library/test_pool_races"), 4)


def test_forks_and_keepers_under_thread_sanitizer(base, folder):
    watched = base.with_helpers("watched", {"jiffy-keeper": BUILD / "tests/library/watched-keeper"})
    assert_all_passed(run_program(watched, folder, "tests/library/test_threads"), 2)


@pytest.mark.long
@pytest.mark.time_limit(5400)
def test_two_thousand_calls_from_eight_threads_leave_nothing_behind(base, folder):
    output = run_program(base, folder, "tests/library/test_pool", "calls_*", TEST_CALLS="2000")
    assert_all_passed(output, 1)
