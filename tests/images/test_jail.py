"""What the importer can reach from its jail, and what jiffy-source hands it."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import BUILD
from layouts import entry, layout, tar

LAYERS = [tar([entry("a", b"kept")])]
WHOLE_JAIL = "user mount pid network ipc uts root uid limits capabilities seccomp"


def abilities(store, dropped):
    helpers = store.work / "helpers"
    helpers.mkdir()
    (helpers / "jiffy-source").symlink_to(BUILD / "prefix/libexec/jiffy/jiffy-source")
    (helpers / "jiffy-import").symlink_to(BUILD / "tests/images/import-probe")
    (store.work / "secret").write_text("secret")
    store.environment |= {"JIFFY_LIBEXEC": str(helpers), "SECRET": "1"}
    options = [f"--unsafe-without={wall}" for wall in dropped.split()]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=store.environment) as caller:
        refusal = store.refusal(f"{store.work}\n{caller.pid}".encode(), *options)
    return refusal.partition("can:")[2].split()


@pytest.mark.parametrize(
    ("dropped", "expected"),
    [
        ("", ["scratch"]),
        ("seccomp", ["scratch", "socket"]),
        (WHOLE_JAIL, ["scratch", "read", "write", "socket", "environment"]),
    ],
)
def test_a_probe_in_the_importers_place_gets_out_only_without_the_jail(store, dropped, expected):
    assert abilities(store, dropped) == expected
    assert (store.work / "planted").exists() == ("write" in expected)


def test_nothing_is_imported_if_the_jail_cannot_be_made(store):
    script = 'echo 0 >/proc/sys/user/max_net_namespaces && exec "$@"'
    plain = store.command
    store.command = lambda *words: ["unshare", "-r", "sh", "-c", script, "-", *plain(*words)]
    refusal = store.refusal(LAYERS[0])
    assert refusal.startswith("jail: ")
    assert refusal.endswith("--unsafe-without network")
    assert store.imported(LAYERS[0], "--unsafe-without=network").files() == {"a": b"kept"}
    store.output("volume", "create", "work", "--size=16M", "--unsafe-without=network")


def link_elsewhere(path, folder):
    path.symlink_to(shutil.move(path, folder / path.name))


def test_a_blob_may_be_a_link_to_elsewhere_only_if_it_has_its_digest(store):
    folder = store.place(layout(LAYERS))
    for blob in folder.glob("blobs/sha256/*"):
        link_elsewhere(blob, store.work)
    assert store.imported(folder).files() == {"a": b"kept"}
    blob.resolve().write_text("the user's secret")
    assert "is a link that leads out of it" in store.refusal(folder)


def test_an_index_may_not(store):
    folder = store.place(layout(LAYERS))
    link_elsewhere(folder / "index.json", store.work)
    assert "'index.json' is a link that leads out of it" in store.refusal(folder)


def test_a_folder_keeps_odd_names_and_holes_and_leaves_out_sockets(store):
    root = store.work / "root"
    root.mkdir()
    names = ["caf\u00e9", os.fsdecode(b"\xff"), "n" * 255]
    for name in names:
        (root / name).write_bytes(b"x")
    with (root / "sparse").open("wb") as file:
        file.seek(1 << 20)
        file.write(b"end")
    os.mknod(root / "socket", 0o140600)
    disk = store.imported(root)
    assert set(disk.entries()) == {*names, "sparse"}
    assert disk.ask("cat sparse") == bytes(1 << 20) + b"end"


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def test_an_importer_that_waits_for_its_source_ends_with_its_caller(store):
    command = store.command("image", "import", "new", "-")
    streams = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=store.environment, **streams) as caller:
        assert caller.stderr.readline() == b"jiffy: reading the archive\n"
        (importer,) = children(*children(caller.pid))
        caller.send_signal(signal.SIGKILL)
        wait_for(lambda: not Path("/proc", importer).exists())
