"""Mistakes, and hosts that lack something, get one line with the cause and the cure."""

import shlex

import pytest
from harness import MIB, WITHOUT_DEVICES, assert_refused

MISTAKES = [
    ("frobnicate", "not a command", "jiffy --help"),
    ("run", "too few arguments", "write: jiffy run"),
    ("run --frobnicate true", "no option --frobnicate", "jiffy run --help"),
    ("run --timeout -- true", "lacks its value", "--timeout TIME"),
    ("run --timeout soon true", "cannot be 'soon'", "it takes"),
    ("run --memory 1M true", "cannot have 1048576 bytes", "from 64M"),
    ("run --memory 99999999999999999999G true", "--memory cannot be", "it takes"),
    ("run --memory 513G true", "cannot have", "to 512G"),
    ("run --memory 100.5M true", "cannot have", "whole MiB"),
    ("run --disk-size 1025G true", "cannot have", "1024G"),
    ("run --cpus 33 true", "too many", "from 1 to 32"),
    ("run --restore 'a\nb' true", "--restore cannot be", "auto, uffd or mmap"),
    ("run --unsafe-without all true", "cannot be 'all'", "seccomp"),
    ("run --disk-size 1M true", "cannot have 1048576 bytes", "choose whole MiB"),
    ("run --image absent true", "no image 'absent'", "jiffy image import absent"),
    ("run --snapshot ../base true", "not a valid snapshot name", "use up to"),
    ("run --snapshot base --cpus 2 true", "made with --cpus 1", "leave the option out"),
    ("run --kernel /absent true", "cannot open the kernel /absent", "check the path"),
    ("snapshot create base", "'base' exists", "jiffy snapshot rm base"),
    ("image import text /absent", "No such file", "check the path"),
    ("boot", "needs a kernel", "--kernel"),
]


@pytest.mark.parametrize(("line", "cause", "cure"), MISTAKES, ids=[row[0] for row in MISTAKES])
def test_nonsense_is_refused(base, line, cause, cure):
    assert_refused(base.call(*shlex.split(line)), cause, cure)


def test_too_long_a_command_line_is_refused(base):
    result = base.call("boot", "--kernel", base.helpers / "vmlinux", "--cmdline", "x" * 2048)
    assert_refused(result, "command line is too long", "keep it to")


@pytest.mark.parametrize("kind", ["text", "program", "truncated"])
def test_a_bad_kernel_is_refused(jiffy, folder, kind):
    with (jiffy.helpers / "vmlinux").open("rb") as file:
        (folder / "truncated").write_bytes(file.read(MIB))
    kernel = {"text": "/etc/passwd", "program": "/bin/true"}.get(kind, folder / kind)
    phrases = (f"cannot boot the kernel {kernel}", "use an x86-64 bzImage")
    assert_refused(jiffy.call("boot", "--kernel", kernel), *phrases)
    assert_refused(jiffy.run(["true"], "--kernel", kernel), *phrases)


def test_a_kernel_that_does_not_fit_is_refused(jiffy):
    kernel = jiffy.helpers / "vmlinux"
    result = jiffy.call("boot", "--kernel", kernel, "--initrd", kernel, "--memory=64M")
    assert_refused(result, "does not fit", "raise --memory")


def test_without_kvm_the_cure_is_the_same_command_under_emulation(fresh):
    result = fresh.but(wrapper=WITHOUT_DEVICES).run(["echo", "two words"])
    assert_refused(result, "no /dev/kvm", "jiffy emulate -- jiffy run -- echo 'two words'")


def test_that_cure_repeats_no_secret(fresh):
    options = ("-e", "A=hunter2", "-eB=hunter2", "--env=C=hunter2")
    result = fresh.but(wrapper=WITHOUT_DEVICES).run(["true"], *options)
    assert_refused(result, "jiffy emulate -- jiffy run -e A=")
    assert b"hunter2" not in result.stderr
