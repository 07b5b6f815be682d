"""Folders of the host in real guests, for an ordinary user."""

import os
import shutil
import signal
import time

import pytest
from harness import MIB, ORDINARY_ID, assert_refused, finish, succeeded
from kept import Box
from project import FILES, helper_of, make_tree, read_tree

pytestmark = pytest.mark.second_lane

# Reads one more line of a file that it keeps open, for each line that it gets through a pipe.
READER = (
    "mkfifo /ask /answer; cd /work; exec 3<{}; touch /opened;"
    "while read go </ask; do read line <&3; echo $line >/answer; done"
)
ASK = "until [ -e /opened ]; do sleep 0.1; done; echo >/ask; cat /answer"


def test_a_folder_is_live_both_ways_and_gits_settings_are_not(large, repo):
    script = """cd /work; cat README; echo new >src/new; mv README READ; chmod 4755 READ; id -u
        stat -c %u src/new; echo evil >>.git/config; mkdir .git/hooks; mknod disk b 8 0
        echo ready; until [ "$(cat src/a.py)" = edited ]; do sleep 0.1; done; ls src"""
    process = large.start(*large.run_arguments(script, "-v", f"{repo}:/work", "-u1234"))
    lines = [process.stdout.readline() for _ in range(4)]
    assert lines == [b"hello\n", b"1234\n", b"1234\n", b"ready\n"], finish(process)
    (repo / "src/b.py").unlink()
    (repo / "src/a.py").write_text("edited\n")
    result = finish(process)
    assert succeeded(result) == "a.py\nnew\n"
    assert result.stderr.count(b"Read-only file system") == 2
    expected = {"READ": "hello\n", "src/new": "new\n", "src/a.py": "edited\n"}
    assert read_tree(repo) == {**expected, ".git/config": "[core]\n"}
    assert (repo / "src/new").stat().st_uid == ORDINARY_ID
    assert (repo / "READ").stat().st_mode == 0o100755


def test_a_large_file_passes_whole_both_ways(large, repo):
    data = os.urandom(5 * MIB + 1)
    (repo / "in").write_bytes(data)
    large.run_output("dd if=/work/in of=/work/out bs=2M", "-v", f"{repo}:/work")
    assert (repo / "out").read_bytes() == data


def test_an_overlay_keeps_its_changes_until_they_are_applied(large, repo):
    box = Box.start(large, "-v", f"{repo}:/work:overlay")
    script = """cd /work; mv src lib; echo more >>lib/a.py; touch README
        echo x >x.tmp; echo evil >.git/config"""
    box.output(script)
    assert read_tree(repo) == FILES
    result = large.call("diff", "--apply", "--exclude=*.tmp", box.name, "/work")
    changes = ["C .git/config", "A lib", "A lib/a.py", "A lib/b.py", "D src"]
    assert succeeded(result).splitlines() == changes
    assert b".git/config" in result.stderr
    moved = {"lib/a.py": "a\nmore\n", "lib/b.py": "b\n"}
    assert read_tree(repo) == {"README": "hello\n", ".git/config": "[core]\n", **moved}
    assert not (repo / "src").exists()


def test_a_copy_can_exclude_and_delete_and_leaves_the_same_files_alone(large, repo):
    box = Box.start(large)
    large.output("cp", "--exclude=b.py", str(repo), f"{box.name}:/work")
    box.output("cd /work; ! ls src/b.py; rm src/a.py; echo evil >.git/config; echo x >x.tmp")
    inode = (repo / "README").stat().st_ino
    options = ("--delete", "--exclude=src/b.py", "--exclude=*.tmp")
    result = large.call("cp", *options, f"{box.name}:/work/.", str(repo))
    succeeded(result)
    assert b".git/config" in result.stderr
    assert read_tree(repo) == {"README": "hello\n", "src/b.py": "b\n", ".git/config": "evil\n"}
    assert (repo / "README").stat().st_ino == inode


@pytest.mark.long
@pytest.mark.parametrize("mode", ["ro", "overlay"])
def test_open_files_survive_forks_checkpoints_and_resets(small, repo, mode):
    (repo / "lines").write_text("".join(f"{number:05}\n" for number in range(20000)))
    mount = ("-v", f"{repo}:/work:{mode}")
    parent = Box.start(small, *mount, "--", "sh", "-c", READER.format("lines"))
    assert parent.output(ASK) == "00000\n"
    child, saved = parent.fork(), parent.checkpoint(f"saved-{mode}")
    parent.stop()
    (repo / "README").write_text("edited\n")
    look = f"sync; echo 3 >/proc/sys/vm/drop_caches; {ASK}; cat /work/README"
    for _ in range(2):
        assert child.output(look) == "00001\nedited\n"
        child.reset()
    assert saved.run_output(look) == "00001\nedited\n"


@pytest.mark.long
def test_a_reset_takes_an_overlays_changes_back_and_leaves_a_writable_folder(small, repo, folder):
    out = make_tree(folder / "out")
    box = Box.start(small, "-v", f"{repo}:/work:overlay", "-v", f"{out}:/work/out")
    for turn in "12":
        assert (
            box.output(f"cat /work/README; rm /work/README; echo {turn} >>/work/out/log")
            == "hello\n"
        )
        box.reset()
    assert (out / "log").read_text() == "1\n2\n"
    assert read_tree(repo) == FILES


@pytest.mark.long
def test_a_fork_or_a_snapshot_writes_to_a_folder_only_if_it_is_named_again(small, repo, folder):
    mount = ("-v", f"{repo}:/work")
    parent = Box.start(small, *mount, "--", "sh", "-c", READER.format("README"))
    saved = parent.checkpoint("writer")
    look = "ls /work; touch /work/mark"
    assert parent.fork().output(look) == saved.run_output(look) == ""
    assert read_tree(repo) == FILES

    copy = make_tree(folder / "copy")
    child = Box(small, small.output("fork", parent.name, "-v", f"{copy}:/work").strip())
    assert child.output(f"{ASK}; touch /work/child") == "hello\n"
    saved.run_output("touch /work/clone", *mount)
    parent.output("touch /work/parent")
    assert read_tree(copy).keys() - FILES == {"child"}
    assert read_tree(repo).keys() - FILES == {"clone", "parent"}


@pytest.mark.long
def test_an_imported_snapshot_names_no_path_of_the_host(small, repo, folder):
    parent = Box.start(small, "-v", f"{repo}:/work:overlay")
    parent.output("echo mine >/work/src/a.py")
    parent.checkpoint("sent")
    export = make_tree(folder / "exports") / "export"
    small.output("snapshot", "export", "sent", export)
    small.output("snapshot", "import", "received", export)
    received = small.but(source=("--snapshot", "received"))
    assert bytes(repo) not in (received.snapshot_folder / "manifest").read_bytes()
    assert_refused(received.run("true"), "-v FOLDER:/work:overlay")
    other = make_tree(folder / "other", {**FILES, "README": "other\n"})
    look = "cat /work/README /work/src/a.py"
    assert received.run_output(look, "-v", f"{other}:/work:overlay") == "other\nmine\n"


@pytest.mark.long
def test_a_set_up_can_read_a_folder_that_its_snapshot_then_lacks(ordinary, repo):
    options = ("--image=probe", "--memory=192M", "-v", f"{repo}:/work:overlay")
    made = ordinary.create("set-up", *options, "--setup", "cp /work/README /; touch /work/new")
    shutil.rmtree(repo)
    assert made.run_output("cat /README; ls /work") == "hello\n"


@pytest.mark.long
def test_applying_again_keeps_what_the_host_has_done_since(small, repo):
    box = Box.start(small, "-v", f"{repo}:/work:overlay")
    box.output("cd /work; mkdir new; echo guest | tee README new/guest; rm src/a.py")
    small.output("diff", "--apply", box.name, "/work")
    time.sleep(2)
    later = {"README": "host\n", "new/host": "host\n", "src/a.py": "host\n"}
    make_tree(repo, later)
    box.output("rm /work/src/b.py; echo guest >/work/last")
    assert_refused(small.call("diff", "--apply", box.name, "/work"), "host's newer 'README'")
    assert read_tree(repo) == {**FILES, **later, "new/guest": "guest\n", "last": "guest\n"}
    box.output("touch /work/README")
    small.output("diff", "--apply", box.name, "/work")
    assert (repo / "README").read_text() == "guest\n" and not (repo / "src/b.py").exists()
    assert (repo / "new/host").exists()


@pytest.mark.long
def test_a_renamed_folder_is_never_lost_on_both_sides(small, repo):
    box = Box.start(small, "-v", f"{repo}:/work:overlay")
    box.output("cd /work; mv src zone; head -c 2000000 /dev/urandom >zone/0")
    assert_refused(small.call("diff", "--apply", "--copy-limit=1M", box.name, "/work"), "limit")
    assert read_tree(repo) == FILES
    small.output("diff", "--apply", "--exclude=zone", box.name, "/work")
    assert not (repo / "src").exists()
    assert box.output("cat /work/zone/*.py; ls /work/zone") == "a\nb\n0\na.py\nb.py\n"


@pytest.mark.long
def test_root_in_the_guest_cannot_write_to_a_read_only_folder(small, repo):
    script = "mount -o remount,rw /work; cat /work/README; echo x >/work/README || rm /work/README"
    result = small.run(script, "-v", f"{repo}:/work:ro")
    assert (result.returncode, result.stdout) == (1, b"hello\n")
    assert read_tree(repo) == FILES


@pytest.mark.long
def test_what_a_guest_adds_is_bounded(small, repo):
    result = small.run(
        "dd if=/dev/zero of=/work/big bs=64K count=48", "-v", f"{repo}:/work", "--limit-folder=1M"
    )
    assert result.returncode == 1 and b"uota exceeded" in result.stderr
    assert (repo / "big").stat().st_size <= 1 << 20


@pytest.mark.long
def test_the_end_of_the_helper_ends_the_sandbox_and_keeps_what_was_written(small, repo):
    box = Box.start(small, "-v", f"{repo}:/work")
    script = "echo kept >/work/new; sync; echo ready; sleep 1000"
    process = small.start("exec", box.name, "--", "sh", "-c", script)
    assert process.stdout.readline() == b"ready\n"
    os.kill(int(helper_of(box, "jiffy-folders").name), signal.SIGKILL)
    assert_refused(finish(process), "jiffy-folders was killed by signal 9")
    assert (repo / "new").read_text() == "kept\n"


@pytest.mark.long
def test_a_folder_works_beside_volumes_and_after_the_guest_has_changed_user(small, repo):
    small.output("volume", "create", "nested")
    box = Box.start(small, "-v", "nested:/work/src", "-v", f"{repo}:/work:overlay")
    box.output("echo root >/work/new; echo volume >/work/src/a.py")
    look = "cd /work; echo user >>new; echo user >>README; stat -c %u . new README .git/config"
    assert box.output(look, "-u1234") == "1234\n" * 4
    changes = [{"kind": "changed", "path": "README"}, {"kind": "added", "path": "new"}]
    assert small.json("diff", box.name, "/work") == changes


@pytest.mark.long
@pytest.mark.parametrize(
    ("mount", "phrase"),
    [
        ("{}/missing:/work", "No such file"),
        ("{}/README:/work", "which is no folder"),
        ("{}:work", "is malformed"),
        ("{}:/work:rw,ro", "is malformed"),
        ("{}:/proc", "is malformed"),
        ("{}:/bin/busybox", "Not a directory"),
        ("{}/.git:/work", "add :unguarded"),
        ("/:/host:ro", "the host's own"),
        ("{}/../..:/work", "Jiffy's own state"),
    ],
)
def test_a_mount_that_cannot_work_is_refused(small, repo, mount, phrase):
    assert_refused(small.run("true", "-v", mount.format(repo)), phrase)
