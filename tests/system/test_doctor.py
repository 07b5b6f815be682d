"""jiffy doctor passes a host only if a guest runs on it, and names the cure for what is missing."""

import json
import os
import re
import socket
import subprocess

import pytest
from harness import WITHOUT_DEVICES

pytestmark = pytest.mark.second_lane

OPTIONAL_LIBRARIES = r"/\S*/lib(?:slirp|cares|archive|ext2fs|sqlite3|nettle)\.so\S*"


def examine(jiffy):
    result = jiffy.call("doctor", "--json")
    checks = json.loads(result.stdout)["checks"]
    assert {"kvm", "jail", "userfaultfd"} <= {check["name"] for check in checks}
    assert checks[-1]["name"] == "run"
    # That one depends on the kernel, and tests/hosts has it.
    flaws = [
        check for check in checks if check["verdict"] != "good" and check["name"] != "starting"
    ]
    return result.returncode, {check["name"]: check for check in flaws}


def test_it_passes_a_good_host_and_keeps_no_snapshot(fresh):
    assert examine(fresh) == (0, {})
    assert fresh.json("snapshot", "ls") == []


def test_it_fails_a_host_without_kvm(jiffy):
    status, flaws = examine(jiffy.but(wrapper=WITHOUT_DEVICES))
    assert (status, flaws["kvm"]["verdict"]) == (125, "broken")


def test_it_fails_a_host_that_boots_a_guest_but_cannot_restore_one(fresh):
    status, flaws = examine(fresh.with_monitor("no-restore"))
    assert (status, list(flaws)) == (125, ["run"])
    assert "cannot restore a snapshot that it has just made" in flaws["run"]["detail"]
    assert "doctor --report" in flaws["run"]["detail"]


def test_an_ordinary_user_without_optional_libraries_or_devices_still_runs_a_guest(jiffy, folder):
    needs = subprocess.run(["ldd", *jiffy.helpers.glob("jiffy-*")], capture_output=True, text=True)
    libraries = sorted(set(re.findall(OPTIONAL_LIBRARIES, needs.stdout)))
    hide = "".join(f"mount --bind /dev/null {library}; " for library in libraries)
    user = jiffy.but(home=folder).as_ordinary_user(userfaultfd=False)
    wrapper = ("unshare", "--mount", "sh", "-ec", f'{hide}exec "$@"', "-", *user.wrapper)

    status, flaws = examine(user.but(wrapper=wrapper))
    assert (status, list(flaws)) == (0, ["userfaultfd", "network", "importer", "cgroup"])
    assert {flaw["verdict"] for flaw in flaws.values()} == {"limited"}
    assert "udev" in flaws["userfaultfd"]["detail"]
    assert "libslirp0" in flaws["network"]["detail"]
    assert "libarchive13" in flaws["importer"]["detail"]


def test_the_report_describes_the_host_without_naming_it(jiffy):
    homeless = jiffy.but(home="/dev/null")  # which spares a boot
    facts = json.loads(homeless.call("doctor", "--report", "--json").stdout)["host"]
    assert facts["kernel"] == os.uname().release
    assert facts["jiffy"].startswith(jiffy.output("--version").split()[1])
    assert "40000000.0=40000001,4b4d564b,564b4d56,4d" in facts["kvm_cpuid"].split()
    assert "c0000082" in facts["kvm_msrs"].split()
    assert "halt_poll_ns=" in facts["kvm"]
    assert socket.gethostname() not in " ".join(facts.values()).split()

    text = homeless.call("doctor", "--report").stdout.decode()
    assert f"\nkernel: {facts['kernel']}\n" in text
    assert re.search(r"^broken +state ", text, re.M)
