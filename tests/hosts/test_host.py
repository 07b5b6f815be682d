"""The main job, and all that depends on the processor or on the host's kernel."""

import dataclasses
import json
import re
import shlex

import machine
import pytest

DATA_PAGES = 4096

# Each vCPU has a timer of its own, so each takes a turn.
TIMERS = """
date +%s; cat /uptime /proc/uptime
for cpu in 0 1; do taskset -c $cpu sleep 0.2; cat /proc/uptime; done
dmesg
"""
TROUBLE = r"(?im)^\[ *([0-9.]+)\] (.*(?:lockup|stall|watchdog|clocksource|warning|bug:).*)$"
CPU_TROUBLE = r"(?i)unchecked MSR|Call Trace|XSAVE consistency"


def run(account, snapshot, script, *options):
    words = [
        "jiffy",
        "run",
        "--json",
        f"--snapshot={snapshot}",
        *options,
        "--",
        "sh",
        "-ec",
        script,
    ]
    return json.loads(account.output(shlex.join(words)))


def examine(account):
    report = json.loads(account.output("jiffy doctor --json --report"))
    return report["host"], {check["name"]: check for check in report["checks"]}


def test_the_host_is_the_one_that_its_name_says(host, computer):
    release, processors = computer.output("uname -r; nproc").split()
    series = tuple(map(int, re.match(r"(\d+)\.(\d+)", release).groups()))
    print(f"Linux {release}")
    assert series > (6, 12) if host.kernel == "newest" else release.startswith(f"{host.kernel}.")
    assert int(processors) == host.processors
    assert f"kvm_{host.vendor}" in computer.output("cat /proc/modules")
    assert ("xsave" in computer.output("cat /proc/cpuinfo").split()) == host.has_xsave
    if host.vendor == "intel":
        assert ("Y" in computer.output("cat /sys/module/kvm_intel/parameters/pml")) == host.has_pml


def test_the_first_run_works(anyone):
    assert anyone.output("jiffy run -- uname -a").startswith("Linux jiffy ")


def test_a_pool_gives_each_call_a_vm_of_its_own(anyone):
    printed = anyone.output("/build/sdk/examples/pool 'touch /mark; ls /mark' 'ls /mark 2>&-'")
    assert printed == "/mark\n[exit 0]\n[exit 1]\n"


def test_a_fork_has_its_parents_memory_processes_and_disk(anyone, two_vcpus):
    printed = anyone.output(f"""
        jiffy start --name=parent --snapshot={two_vcpus} -- sleep 1000 >/dev/null
        jiffy exec parent -- sh -c 'echo disk >/file; sync; echo memory >/dev/shm/file'
        jiffy fork parent --name=child >/dev/null
        jiffy exec parent -- rm /file
        jiffy exec child -- sh -c 'cat /file /dev/shm/file; pidof sleep >/dev/null && nproc'
        jiffy stop parent child >/dev/null
    """)
    assert printed == "disk\nmemory\n2\n"


def test_a_reset_takes_back_memory_processes_and_disk(root, two_vcpus):
    printed = root.output(f"""
        jiffy start --name=box --snapshot={two_vcpus} >/dev/null
        for turn in 1 2 3; do
            jiffy exec box -- sh -c '
                ls /file /dev/shm/file 2>&-; pidof sleep; taskset -c 1 usleep 1000 && echo ran
                touch /file /dev/shm/file; sync; sleep 1000 >&- 2>&- &'
            jiffy reset box >/dev/null
        done
        jiffy stop box >/dev/null
    """)
    assert printed == "ran\n" * 3


def test_an_ordinary_user_shares_a_folder(ordinary, two_vcpus):
    printed = ordinary.output(f"""
        cd "$(mktemp -d)"; echo host >file
        jiffy run --snapshot={two_vcpus} -v .:/work -- sh -c 'echo guest >>/work/file'; cat file
    """)
    assert printed == "host\nguest\n"


@pytest.mark.parametrize("mode", ["auto", "uffd", "mmap"])
def test_memory_is_restored_in_each_mode(anyone, two_vcpus, mode):
    memory = run(anyone, two_vcpus, "probe check /dev/shm/data 16", f"--restore={mode}")["memory"]
    assert memory["restore_mode"] == mode
    assert (memory["pages_mapped"] > 0, memory["pages_served"] > 0) == (
        mode != "uffd",
        mode != "mmap",
    )
    assert memory["pages_mapped"] + memory["pages_served"] > DATA_PAGES


def test_clocks_go_on_and_the_timers_of_both_vcpus_fire(root, two_vcpus):
    before = int(root.output("date -s @$(($(date +%s) + 3600)) >/dev/null; date +%s"))
    *lines, log = run(root, two_vcpus, TIMERS)["stdout"].split("\n", 5)
    after = int(root.output("date +%s"))
    date, at_snapshot, at_start, first, second = (float(line.split()[0]) for line in lines)
    assert before - 1 <= date <= after
    assert 0 < at_start - at_snapshot < 360
    assert min(first - at_start, second - first) >= 0.19
    assert second - at_start < after - before + 1
    assert "Linux version" in log
    assert [text for stamp, text in re.findall(TROUBLE, log) if float(stamp) > at_snapshot] == []
    assert re.findall(CPU_TROUBLE, log) == []


def test_each_clone_is_reseeded(root, two_vcpus):
    rows = [run(root, two_vcpus, "probe report")["stdout"].split() for _ in range(3)]
    assert [len(set(column)) for column in zip(*rows, strict=True)] == [3] * 6


def test_a_guest_has_the_hosts_vector_registers_and_no_virtualization(host, root, two_vcpus):
    offered = set(run(root, two_vcpus, "grep flags /proc/cpuinfo")["stdout"].split())
    assert offered & {"vmx", "svm", "arch_perfmon"} == set()
    assert ("avx2" in offered) == host.has_xsave
    assert ("avx512f" in offered) == (host.vendor == "intel")


@pytest.mark.parametrize("program", machine.BARE_TESTS)
def test_bare_metal_guests(host, root, program):
    log = root.output(f"/build/tests/bare/{program} 2>&1")
    assert "[  PASSED  ]" in log
    assert "SKIPPED" not in log
    if host.vendor == "intel" and program == "test_bare":
        assert "YMM, ZMM" in log
    if host.vendor == "intel" and program == "test_processor":
        assert "this host can scale its TSC" in log


def test_doctor_runs_a_guest_and_knows_which_kernels_start_one_slowly(host, root):
    facts, checks = examine(root)
    assert f"kvm_{host.vendor}" in facts
    assert checks["run"]["verdict"] == "good"
    flaws = [name for name, check in checks.items() if check["verdict"] != "good"]
    assert flaws == (["starting"] if host.kernel == "6.1" else [])
    if flaws:
        root.output(checks["starting"]["detail"].partition("run: sudo ")[2])
        # Without a state folder, doctor spares us a second boot.
        again = root.call("JIFFY_HOME=/dev/null jiffy doctor").stdout
        assert re.search(r"^good +starting ", again, re.M)


def test_the_hosts_kernel_has_had_nothing_to_complain_of(host, computer):
    complaints = re.findall(r".*(?:WARNING:|BUG:).*", computer.output("dmesg"))
    if host.has_pml:  # matrix.py says why
        complaints = [line for line in complaints if "vmx_handle_exit" not in line]
    assert complaints == []


def test_without_virtualization_a_user_is_not_sent_to_join_a_group(host, tmp_path):
    """As on clouds that have a /dev/kvm all the same. QEMU boots such a host in seconds."""
    unfit = dataclasses.replace(host, has_virtualization=False)
    with machine.boot(unfit, tmp_path) as computer:
        computer.output("mknod -m 600 /dev/kvm c 10 232")
        printed = machine.Account(computer, machine.ORDINARY_ID).call("jiffy doctor").stdout
    assert re.search(r"^broken +kvm .*neither VT-x nor AMD-V", printed, re.M)
    assert "usermod" not in printed
