"""The programs in /etc/jiffy/on-clone.d run in each clone, before its first command."""

import pytest
from harness import assert_refused

pytestmark = pytest.mark.long

# The second hook fails once the snapshot is 50 minutes old. The third is not executable.
SETUP = """
cd /etc/jiffy/on-clone.d
printf '#!/bin/sh\\ncat /proc/sys/kernel/random/boot_id >>/log' >1-note
printf '#!/bin/sh\\necho second >>/log; [ $(date +%%s) -lt %s ]' $(($(date +%s) + 3000)) >2-expire
printf '#!/bin/sh\\nexit 1' >3-off
chmod +x 1-note 2-expire
"""


@pytest.fixture(scope="module")
def hooked(jiffy):
    return jiffy.create("hooked", "--memory=128M", f"--setup={SETUP}")


def test_hooks_run_once_in_order_after_the_reseed(hooked):
    boot_id, *log = hooked.run_output(["cat", "/proc/sys/kernel/random/boot_id", "/log"]).split()
    assert log == [boot_id, "second"]


def test_no_command_runs_after_a_hook_fails(hooked):
    result = hooked.with_monitor("an-hour-later").run(["echo", "ran"])
    assert_refused(result, "/etc/jiffy/on-clone.d/2-expire failed", "mend or remove it")
