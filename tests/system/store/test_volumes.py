"""Volumes in guests. tests/images has those checks that need no VM."""

import os
import signal
import subprocess

import pytest
from harness import assert_refused, fields, wait_until
from kept import Box, stop_all


@pytest.fixture
def clones(base):
    base.output("volume", "create", "work", "--size=64M")
    yield base
    stop_all(base)
    base.output("volume", "rm", *(entry["name"] for entry in base.json("volume", "ls")))


def assert_clean(jiffy):
    disk = jiffy.home / "volumes/work/disk"
    report = subprocess.run(["/sbin/e2fsck", "-fn", disk], capture_output=True, text=True).stdout
    assert "journal recovery" not in report
    assert "Fix?" not in report
    assert "Pass 5" in report


def test_what_a_call_writes_is_there_for_the_next_without_a_sync(clones, folder):
    (folder / "given").write_text("inner\n")
    clones.output("volume", "create", "inner", folder, "--size=16M")
    volumes = ("-v", "inner:/work/inner:ro", "-v", "work:/work")
    clones.run_output("cat /work/inner/given >/work/copy", *volumes)
    assert_clean(clones)
    assert clones.run_output("cat /other/copy", "-v", "work:/other:ro") == "inner\n"


def test_a_writer_is_alone_and_what_it_synced_survives_a_kill(clones):
    box = Box.start(clones, "-v", "work:/work")
    box.output("echo synced >/work/file; sync")
    assert clones.json("volume", "ls")[0]["users"] == "writer"
    assert_refused(clones.run("true", "-v", "work:/work"), "in use")
    assert_refused(clones.run("true", "-v", "work:/work:ro"), "in use")
    assert_refused(clones.call("fork", box.name), "second writer")

    os.kill(box.entry["monitor_pid"], signal.SIGKILL)
    assert_refused(clones.run("true", "-v", "work:/work:ro"), "was killed", "without :ro")
    assert clones.run_output("cat /work/file", "-v", "work:/work") == "synced\n"
    assert_clean(clones)
    wait_until(lambda: box.entry["state"] == "ended")
    assert "synced to the volume 'work' may be lost" in box.entry["error"]["message"]
    assert_refused(box.call("true"), "volume 'work'")
    assert [entry["name"] for entry in clones.json("prune")["removed"]] == [box.name]


@pytest.mark.long
def test_a_paused_sandbox_that_runs_out_of_time_writes_its_volume_out(clones):
    box = Box.start(clones, "-v", "work:/work", "--lifetime=25s")
    box.output("echo unsynced >/work/file; mount -t tmpfs hidden /work")
    clones.output("pause", box.name)
    wait_until(lambda: clones.json("volume", "ls")[0]["users"] == "none")
    assert clones.run_output("cat /work/file", "-v", "work:/work:ro") == "unsynced\n"


def test_readers_share_a_volume_and_their_checkpoints_need_it_unchanged(clones):
    clones.run_output("probe fill /work/data 1", "-v", "work:/work")
    box = Box.start(clones, "-v", "work:/work:ro")
    assert box.call("mount -o remount,rw /work || echo x >/dev/vdb").returncode != 0
    saved = box.checkpoint("reader")
    saved.run_output("probe check /work/data 1")
    box.stop()

    clones.run_output("rm /work/data", "-v", "work:/work")
    assert_refused(saved.run("true"), "has had a writer")
    clones.output("snapshot", "rm", "reader")


def test_an_imported_checkpoint_gets_a_volume_only_if_it_is_given_it(clones, folder):
    box = Box.start(clones, "-v", "work:/work:ro")
    box.checkpoint("reader")
    clones.output("snapshot", "export", "reader", folder / "export")
    clones.output("snapshot", "import", "stranger", folder / "export")
    stranger = clones.but(source=("--snapshot", "stranger"))
    assert_refused(stranger.run("true"), "was imported", "add -v work:/work:ro")
    child = Box.start(stranger, "-v", "work:/work:ro").fork()
    assert child.output("grep -c ' /work ' /proc/mounts") == "1\n"
    clones.output("snapshot", "rm", "reader", "stranger")


@pytest.mark.long
def test_a_set_up_has_its_volumes_and_the_snapshot_does_not(clones):
    script = "echo cached >>/cache/file"
    made = clones.create("cached", "--memory=128M", "-v", "work:/cache", "--setup", script)
    assert made.run_output("ls /cache /sys/block | grep -e file -e vd") == "vda\n"
    assert made.run_output("cat /cache/file", "-v", "work:/cache:ro") == "cached\n"


@pytest.mark.long
def test_a_set_up_that_keeps_a_volume_mounted_elsewhere_makes_no_snapshot(clones):
    options = ("--memory=128M", "-v", "work:/cache", "--setup", "mount --bind /cache /mnt")
    result = clones.call("snapshot", "create", "bound", *options)
    assert_refused(result, "unmount the volume", "busy", after_progress=True)


def test_a_volume_is_written_out_whatever_a_command_has_removed_or_used_up(clones):
    box = Box.start(clones, "-v", "work:/work")
    box.output(
        "echo kept >/work/file; cd /sys/fs/cgroup; echo 0 >pids.max; echo 0 >cgroup.max.depth;"
        "echo 0 >/proc/sys/fs/file-max"
    )
    box.stop()
    script = "cat /work/file >/work/copy; rm /dev/null /dev/vdb; umount -l /sys /dev /proc"
    clones.run_output(script, "-v", "work:/work")
    assert_clean(clones)
    assert clones.run_output("cat /work/copy", "-v", "work:/work:ro") == "kept\n"


def test_stop_says_when_it_cannot_write_a_volume_out(clones):
    box = Box.start(clones, "-v", "work:/work")
    box.output("cd /sys/block/vdb/device; basename $(pwd -P) >driver/unbind")
    assert_refused(clones.call("stop", box.name), "volume 'work' may be lost")
    assert clones.json("ps") == []


@pytest.mark.parametrize("victim", ["monitor", "keeper"])
def test_stop_names_the_volume_of_a_sandbox_that_was_killed(clones, victim):
    box = Box.start(clones, "-v", "work:/work")
    monitor = box.monitor
    pid = monitor.name if victim == "monitor" else fields(monitor / "status")["PPid"]
    os.kill(int(pid), signal.SIGKILL)
    wait_until(lambda: box.entry["state"] == "ended")
    assert "volume 'work'" in box.entry["error"]["message"]
    assert_refused(clones.call("stop", box.name), "volume 'work' may be lost")
    assert clones.json("ps") == []
    wait_until(lambda: clones.json("volume", "ls")[0]["users"] == "none")


def test_a_signal_during_a_copy_out_spares_the_volume_and_leaves_no_part(clones, folder):
    script = "echo kept >/work/file; mkdir /out; truncate -s 1000M /out/large"
    options = ("-v", "work:/work", f"--copy-out=/out/.:{folder}")
    process = clones.start(*clones.run_arguments(script, *options))
    wait_until(lambda: list(folder.iterdir()))
    process.terminate()
    assert (process.wait(), list(folder.iterdir())) == (-signal.SIGTERM, [])
    assert clones.run_output("cat /work/file", "-v", "work:/work:ro") == "kept\n"


@pytest.mark.parametrize("path", ["/.", "//", "/a/..", "/../.", "/proc", "/a/../dev/", "/./sys"])
def test_a_mount_point_that_cannot_work_is_refused(base, path):
    assert_refused(base.run("true", "-v", f"work:{path}"), "is not /, /dev, /proc or /sys")
