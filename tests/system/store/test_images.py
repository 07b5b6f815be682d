"""A container image of several layers in a guest. It is built on musl, and has no shell."""

import struct
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import PROGRAMS, assert_refused, wait_until
from kept import Box, stop_all
from layouts import entry, folder, hard_link, layout, symlink, tar

pytestmark = pytest.mark.second_lane

LOADER = "lib/ld-musl-x86_64.so.1"
NET_RAW = struct.pack("<5I", 0x2000001, 1 << 13, 0, 0, 0).decode()  # a file capability
SETTINGS = {
    "Env": ["PATH=/opt/tools", "A=image", "B=image"],
    "WorkingDir": "/made/for/it",
    "User": "app",
    "Entrypoint": ["describe", "first"],
    "Cmd": ["by default", ""],
}

# What the agent makes, as any runtime does, and the folders whose times that changes.
RUNTIME_FILES = {"etc/hostname", "etc/hosts", "etc/resolv.conf", "lost+found", "tmp"}
RUNTIME_FILES |= {"etc/mtab", "made", "made/for", "made/for/it"}


def make_layers():
    system = [
        *map(folder, ("etc", "lib", "opt", "opt/tools")),
        entry(LOADER, Path("/", LOADER).read_bytes(), mode=0o755),
        entry("opt/tools/describe", (PROGRAMS / "describe-musl").read_bytes(), mode=0o755),
        entry("etc/passwd", b"app:x:1234:5678::/home/app:/absent\n"),
        entry("etc/hosts", b"192.0.2.1 own"),
    ]
    below = [
        folder("t", 0o2775, gid=50, attributes={"user.old": "1"}),
        *map(folder, ("t/gone", "t/gone/deep", "t/opaque", "t/real", "t/was-folder", "t/many")),
        *map(entry, ("t/gone/deep/a", "t/opaque/old", "t/removed", "t/was-file", "t/was-folder/a")),
        entry("t/twin-1", b"twins", uid=100_000, gid=200_000),
        hard_link("t/twin-2", "t/twin-1"),
        hard_link("t/twin-3", "t/twin-1"),
        entry("t/set-id", b"s", mode=0o6755, uid=7, attributes={"security.capability": NET_RAW}),
        entry("t/noted", attributes={"user.short": "1", "trusted.long": "x" * 900}),
        entry("t/sparse", b"a" + bytes(1 << 20) + b"z" + bytes(9000), mtime=1_234_567_890.5),
        entry("t/late", mtime=1 << 33),
        entry("t/character", kind=tarfile.CHRTYPE, devmajor=260, devminor=70_000),
        entry("t/block", kind=tarfile.BLKTYPE, devmajor=8, devminor=1),
        entry("t/pipe", kind=tarfile.FIFOTYPE),
        symlink("t/absolute", "/t/real", uid=9),
        symlink("t/long", "x" * 300),
        *(entry(f"t/many/{number}-caf\u00e9") for number in range(400)),
    ]
    above = [
        folder("t", 0o1777, attributes={"user.new": "2"}),
        folder("t/opaque", 0o700),
        *map(entry, ("t/opaque/new", "t/opaque/.wh..wh..opq", "t/.wh.gone", "t/.wh.removed")),
        entry("t/.wh.twin-1"),
        hard_link("t/real/twin-4", "t/twin-2"),
        entry("t/absolute/through", b"the link"),
        folder("t/was-file"),
        entry("t/was-folder", b"a file"),
    ]
    return [tar(system), tar(below), tar(above)]


@pytest.fixture(scope="module")
def source(workspace):
    return layout(make_layers(), **SETTINGS).write(workspace / "layers.oci")


@pytest.fixture(scope="module")
def layered(ordinary, source):
    ordinary.output("image", "import", "layered", source)
    yield ordinary.but(source=("--image=layered", "--memory=128M"))
    stop_all(ordinary)


def parse_tree(text):
    """Each file's first name stands for its inode's number."""
    files, first_names = {}, {}
    for path, inode, *facts in sorted(line.split("\t") for line in text.splitlines()):
        path = path.removeprefix("./")
        if path in (".", "etc"):
            facts = [fact for fact in facts if not fact.startswith(("time=", "links="))]
        files[path] = {first_names.setdefault(inode, path), *facts}
    return {path: facts for path, facts in files.items() if path not in RUNTIME_FILES}


def parse_facts(text):
    return dict(line.split("=", 1) for line in text.splitlines())


def test_the_guests_tree_is_the_one_that_umoci_unpacks(layered, source, tmp_path):
    subprocess.check_call(["umoci", "unpack", "--image", source, tmp_path / "bundle"])
    listing = [PROGRAMS / "describe", "tree", tmp_path / "bundle/rootfs"]
    expected = parse_tree(subprocess.check_output(listing, text=True))
    assert expected["t/twin-2"] == expected["t/real/twin-4"]
    assert len(expected) > 420
    found = layered.run_output(["describe", "tree", "/"], "--entrypoint=", "--user=0")
    assert parse_tree(found) == expected


def test_the_images_settings_apply(layered):
    assert parse_facts(layered.run_output([])) == {
        "arguments": "[first][by default][]",
        "user": "1234:5678",
        "folder": "/made/for/it",
        "PATH": "/opt/tools",
        "A": "image",
        "B": "image",
        "HOME": "/home/app",
    }


def test_the_command_line_overrides_them(layered):
    facts = parse_facts(layered.run_output(["second"], "-e", "B=own", "-u", "root", "-w", "/t"))
    assert (facts["arguments"], facts["user"], facts["folder"]) == ("[first][second]", "0:0", "/t")
    assert (facts["A"], facts["B"]) == ("image", "own")
    assert parse_facts(layered.run_output([], "--entrypoint=describe"))["arguments"] == ""
    assert_refused(layered.run([], "--entrypoint="), "no CMD")


def test_start_runs_the_images_command_and_exec_and_forks_keep_the_rest(layered):
    box = Box.start(layered, "-e", "A=own", "--copy=/etc/passwd:note")
    wait_until(lambda: "A=own\n" in layered.output("logs", box.name))
    log = layered.output("logs", box.name)
    assert "arguments=[first][by default][]\n" in log
    assert "A=own\n" in log

    child = box.fork()
    facts = parse_facts(layered.output("exec", child.name, "describe"))
    assert (facts["arguments"], facts["user"], facts["A"]) == ("", "1234:5678", "image")
    assert (
        "owner=1234:5678"
        in parse_tree(layered.output("exec", child.name, "describe", "tree", "."))["note"]
    )

    hosts = layered.home / "hosts"
    layered.output("cp", f"{child.name}:/etc/hosts", hosts)
    assert hosts.read_text().split() == [
        *("192.0.2.1", "own", "127.0.0.1", "localhost", "::1", "localhost", "127.0.1.1", "jiffy")
    ]


def cached(jiffy):
    return [entry["name"] for entry in jiffy.json("snapshot", "ls") if entry["image"] == "layered"]


def test_prune_removes_a_snapshot_once_its_image_has_changed(layered, source):
    box = Box.start(layered)
    layered.output("prune")
    assert cached(layered) == ["layered@1x128M"]
    layered.output("image", "import", "layered", source)
    (removed,) = layered.json("prune")["removed"]
    assert (removed["name"], cached(layered)) == ("layered@1x128M", [])
    assert removed["freed"] > 20 << 20
    assert "user=1234:5678" in layered.output("exec", box.name, "describe")
