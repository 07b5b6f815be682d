"""jiffy cp with tar streams, other users, busy folders and interruptions."""

import io
import os
import signal
import subprocess
import tarfile
from subprocess import PIPE

import pytest
from harness import MIB, assert_refused, finish, succeeded, wait_until
from kept import Box


@pytest.fixture(scope="module")
def box(base):
    box = Box.start(base)
    yield box
    box.stop()


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            tar.addfile(member, io.BytesIO(contents))
    return packed.getvalue()


def copy_in(box, stream, path):
    return box.jiffy.call("cp", "-", f"{box.name}:{path}", feed=stream)


def test_a_tree_goes_in_and_out_as_a_tar_stream(box, folder):
    tree, odd = folder / "tree", os.fsdecode("é".encode() + b"\xff" + b"n" * 120)
    (tree / "deep").mkdir(0o750, parents=True)
    (tree / "deep" / odd).write_bytes(os.urandom(200_000))
    (tree / "program").touch(0o755)
    os.utime(tree / "program", (1234567890, 1234567890))
    (tree / "soft").symlink_to("/nowhere")
    (tree / "hard").hardlink_to(tree / "program")
    succeeded(copy_in(box, subprocess.check_output(["tar", "-czC", folder, "tree"]), "/new/place"))
    assert box.output("cd /new/place/tree; stat -c '%a %h %Y' hard") == "755 2 1234567890\n"

    stream = box.jiffy.call("cp", f"{box.name}:/new/place/tree", "-").stdout
    compared = subprocess.run(["tar", "-dC", folder], input=stream, capture_output=True)
    assert (compared.returncode, compared.stdout) == (0, b"")
    with tarfile.open(fileobj=io.BytesIO(stream)) as tar:
        inside = ["", "/deep", f"/deep/{odd}", "/hard", "/program", "/soft"]
        assert sorted(tar.getnames()) == [f"tree{name}" for name in inside]


def test_a_stream_may_imply_its_folders_but_not_leave_the_destination(box):
    files = {"a/b/one": b"1", "../out": b"x", "/c/two": b"2", "./a/three": b"3"}
    assert_refused(copy_in(box, archive(files), "/implied"), "cannot accept '../out'")
    assert box.output("cd /implied; cat a/b/one c/two a/three; ! ls /out") == "123"


@pytest.mark.parametrize("size", [0, 700, 200_000, 512 + 300_032])
def test_a_stream_that_is_cut_short_is_refused_and_leaves_no_part(box, size):
    stream = archive({"whole": bytes(300_000), "next": b"x"})[:size]
    assert_refused(copy_in(box, stream, f"/cut-{size}/"), "truncated or damaged")
    wait_until(lambda: box.output(f"ls -A /cut-{size}; true") in ("", "whole\n"))


def test_a_copy_says_which_files_vanished(box):
    box.output("mkdir /busy; cd /busy; for n in a b c; do truncate -s 8M $n; done")
    process = box.jiffy.start("cp", f"{box.name}:/busy", "-")
    process.stdout.peek()
    box.output("rm /busy/*")
    result = finish(process)
    assert result.returncode == 0
    assert result.stderr.startswith(b"jiffy: the copy left out what vanished meanwhile: '")
    assert result.stderr.count(b"'") == 4


def test_a_copy_as_a_user_takes_all_that_the_user_may_read_and_lists_the_rest(box, folder):
    box.output("mkdir /mixed; cd /mixed; touch open; umask 77; mkdir closed; touch secret")
    result = box.jiffy.call("cp", "--as-user=nobody", f"{box.name}:/mixed/.", folder)
    assert_refused(result, "'closed': Permission denied", "'secret': Permission denied")
    assert [path.name for path in folder.iterdir()] == ["open"]
    result = box.jiffy.call("cp", "--as-user=nobody", folder / "open", f"{box.name}:/etc/new/")
    assert_refused(result, "Permission denied")


def has_written(process):
    with open(f"/proc/{process.pid}/io") as figures:
        return int(figures.read().split()[3]) > MIB


def test_a_copy_or_an_export_that_is_killed_leaves_no_part(box, folder):
    box.output("mkdir /kill; yes | head -c 4000000 >/kill/large; truncate -s 900M /kill/large")
    for command in (
        ("cp", f"{box.name}:/kill/large", folder),
        ("snapshot", "export", "base", folder / "export"),
    ):
        process = box.jiffy.start(*command)
        wait_until(lambda process=process: has_written(process))
        process.kill()
        assert (process.wait(), list(folder.iterdir())) == (-signal.SIGKILL, [])

    process = box.jiffy.start("cp", "-", f"{box.name}:/kill/in", stdin=PIPE)
    process.stdin.write(archive({"file": bytes(MIB)})[: MIB // 2])
    process.stdin.flush()
    wait_until(lambda: box.output("ls -A /kill/in; true"))
    process.kill()
    wait_until(lambda: not box.output("ls -A /kill/in"))
