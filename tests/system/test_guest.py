"""The guest is an ordinary Linux, and keeps a caller's secrets to the command."""

from pathlib import Path
from subprocess import PIPE

from harness import finish, monitor_of
from kept import Box

SECRET = "tok-51f0c2a7e93b"


def test_the_usual_file_systems_and_names_are_there(base):
    script = (
        "stat -f -c %T /proc /sys /dev/pts /dev/shm; grep -c -e cgroup2 -e mqueue /proc/mounts;"
        "hostname; hostname -i; cat /sys/class/net/lo/flags; ls /proc/sys/fs/inotify | wc -l"
    )
    assert base.run_output(script).split() == [
        *("proc", "sysfs", "devpts", "tmpfs", "2"),
        *("jiffy", "127.0.1.1", "0x9", "3"),
    ]


def test_the_kernel_loads_what_containers_need_when_it_is_used(base):
    script = (
        "grep -c overlay /proc/filesystems; mkdir /a /b /c; touch /a/below;"
        "mount -t overlay -o lowerdir=/a:/b overlay /c; ls /c"
    )
    assert base.run_output(script) == "0\nbelow\n"


def test_a_cgroup_that_the_guest_makes_is_frozen_with_the_commands(base):
    script = (
        "cd /sys/fs/cgroup; mkdir own; echo $$ >own/cgroup.procs; cat /proc/self/cgroup;"
        "cat cgroup.controllers; grep -cx $$ own/cgroup.procs; ls cgroup.freeze"
    )
    assert base.run_output(script) == "0::/own\ncpuset cpu io memory pids\n1\ncgroup.freeze\n"


def test_a_secret_reaches_the_command_and_no_command_line(base, folder):
    (folder / "env").write_text(f"\ufeff# keys\r\n\r\nFROM_FILE={SECRET}\r\nFROM_BOTH=file\r\n")
    options = ("-i", "-e", f"FROM_BOTH={SECRET}", "--env-file", folder / "env")
    script = "echo ready; read -r _; echo $FROM_FILE $FROM_BOTH"
    process = base.run_until_ready(script, *options, stdin=PIPE)
    monitor = monitor_of(process)
    shown = [Path(f"/proc/{process.pid}/cmdline"), monitor / "cmdline", monitor / "environ"]
    assert not [path for path in shown if SECRET.encode() in path.read_bytes()]
    assert finish(process, b"\n").stdout.decode() == f"{SECRET} {SECRET}\n"


def test_a_secret_reaches_no_log_and_nothing_that_is_stored(base):
    box = Box.start(base, "-e", f"KEY={SECRET}", "--", "sh", "-c", "echo ${#KEY}; sleep 999")
    assert box.output("echo $KEY", "-e", f"KEY={SECRET}") == f"{SECRET}\n"
    logs = [base.output("logs", *kind, box.name) for kind in ([], ["--console"])]
    assert logs[0] == f"{len(SECRET)}\n"
    assert SECRET not in logs[1] + base.output("ps", "--json")
    stored = [*base.snapshot_folder.iterdir(), *base.home.glob("sandboxes/*/*")]
    assert not [path for path in stored if path.is_file() and SECRET.encode() in path.read_bytes()]
    box.stop()


def test_any_user_has_what_udev_and_docker_provide(base):
    script = (
        "exec 3<>/dev/net/tun 4<>/dev/fuse; echo served >/tmp/page; httpd -p 80 -h /tmp;"
        "wget -qO- http://127.0.0.1/page; cat /proc/sys/net/ipv4/ping_group_range;"
        "stat -c %a /etc/hosts /etc/hostname /etc/resolv.conf"
    )
    printed = base.run_output(script, "--user=nobody", "--rm").split()
    assert printed == ["served", "0", "2147483647", "644", "644", "644"]


def test_a_copy_in_enters_a_link_to_a_folder_and_leaves_folders_as_they_were(base, folder):
    for name in ("tmp", "link"):
        (folder / name).mkdir()
        (folder / name / "new").write_text(name)
    box = Box.start(base)
    box.output("mkdir /real; ln -s real /link")
    base.output("cp", "--user=nobody", f"{folder}/.", f"{box.name}:/")
    printed = box.output("stat -c '%a %U' /tmp /real /real/new")
    box.stop()
    assert printed.splitlines() == ["1777 root", "755 root", "644 nobody"]
