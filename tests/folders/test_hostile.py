"""What a guest that has replaced its relay can ask of jiffy-folders."""

import contextlib
import os
import stat
import threading
from pathlib import Path

import pytest
from served import (
    CHANGE,
    CLOSE,
    LINK,
    LIST,
    MAKE,
    OF_LENGTH,
    OF_MODE,
    OF_TIMES,
    OPEN,
    READ,
    READLINK,
    REMOVE,
    RENAME,
    REQUEST,
    STATUS,
    SYMLINK,
    TO_CREATE,
    TO_READ,
    TO_WRITE,
    WATCH,
    WRITE,
    Client,
)

FOLDER = stat.S_IFDIR | 0o755
HARMLESS = b'[core]\n\tbare = false\n[remote "origin"]\n\turl = https://example.com/a.git\n'
CHANGES = [
    (OPEN, {"flags": TO_WRITE}),
    (OPEN, {"flags": TO_READ | TO_CREATE}),
    (CHANGE, {"flags": OF_MODE, "mode": 0o777}),
    (CHANGE, {"flags": OF_LENGTH}),
    (CHANGE, {"flags": OF_TIMES}),
    (MAKE, {"mode": FOLDER}),
    (SYMLINK, {"other": "file"}),
    (LINK, {"other": "file"}),
    (RENAME, {"other": "file"}),
    (REMOVE, {}),
]


@pytest.fixture
def shared(tmp_path):
    """With a repository in it, and a secret beside it."""
    (tmp_path / "secret").write_text("secret")
    (tmp_path / "shared/.git/hooks").mkdir(parents=True)
    for name in ("file", ".git/config", ".git/hooks/pre-commit"):
        (tmp_path / "shared" / name).write_text(name)
    return tmp_path / "shared"


@pytest.fixture
def connect(shared):
    clients = []

    def start(mode="rw", quota="1G"):
        clients.append(Client(f"{shared}:/work:{mode}", quota))
        return clients[-1]

    yield start
    assert [client.finish() for client in clients] == [""] * len(clients)


def survey(folder):
    return {path: (path.lstat().st_mode, path.lstat().st_ctime_ns) for path in folder.rglob("*")}


@pytest.mark.parametrize("path", ["../secret", "/secret", "up/secret", "./file", "a//b", ".."])
def test_no_path_leads_out_of_the_folder(connect, shared, path):
    (shared / "up").symlink_to(shared.parent)
    before, client = survey(shared.parent), connect()
    for operation, fields in [
        *CHANGES,
        (STATUS, {}),
        (READ, {"length": 9}),
        (LIST, {}),
        (WATCH, {}),
    ]:
        assert client.refusal(operation, path, **fields)
    assert client.refusal(LINK, "new", path)
    assert client.refusal(RENAME, "new", path)
    assert survey(shared.parent) == before


def test_a_link_is_never_followed_and_a_pipe_never_opened(connect, shared):
    client = connect()
    client.ask(SYMLINK, "link", str(shared.parent / "secret"))
    client.ask(SYMLINK, "inner", ".git/config")
    client.ask(MAKE, "pipe", mode=stat.S_IFIFO | 0o644)
    before = survey(shared.parent)
    assert client.ask(READLINK, "link") == bytes(shared.parent / "secret")
    for name in ("link", "inner", "pipe"):
        assert client.refusal(READ, name, length=9)
        assert client.refusal(OPEN, name, flags=TO_WRITE | TO_CREATE)
        assert client.refusal(CHANGE, name, flags=OF_LENGTH)
    assert client.refusal(CHANGE, "inner", flags=OF_MODE, mode=0o777)
    assert survey(shared.parent) == before


def test_swapping_a_folder_for_a_link_meanwhile_reaches_nothing(connect, shared):
    reader, swapper, is_over = connect(), connect(), threading.Event()
    (shared / "real").mkdir()
    (shared / "real/secret").write_text("public")
    (shared / "link").symlink_to(shared.parent)

    def swap():
        while not is_over.is_set():
            for name in ("real", "link"):
                swapper.ask(RENAME, "swapped", name)
                swapper.ask(RENAME, name, "swapped")

    thread, seen = threading.Thread(target=swap), set()
    thread.start()
    for _ in range(5000):
        with contextlib.suppress(OSError):
            seen.add(reader.ask(READ, "swapped/secret", length=9))
    is_over.set()
    thread.join()
    assert seen == {b"public"}


def test_the_helpers_root_is_the_folder(connect):
    process = connect().process
    mounts = [line.split()[3:5] for line in (process / "mountinfo").read_text().splitlines()]
    assert [(Path(source).name, place) for source, place in mounts] == [("shared", "/")]
    assert "Seccomp:\t2" in (process / "status").read_text()


@pytest.mark.parametrize("mode", ["ro", "overlay"])
def test_the_host_keeps_a_folder_read_only(connect, shared, mode):
    before, client = survey(shared), connect(mode)
    assert client.ask(READ, "file", length=9) == b"file"
    for name in ("file", "new"):
        assert {client.refusal(operation, name, **fields) for operation, fields in CHANGES} == {
            "EROFS"
        }
    assert survey(shared) == before


def test_no_device_and_no_set_id_file_can_be_made(connect, shared):
    client = connect()
    for kind in (stat.S_IFCHR, stat.S_IFBLK, stat.S_IFREG):
        assert client.refusal(MAKE, "device", mode=kind | 0o666) == "EPERM"
    client.ask(CHANGE, handle=client.create("new", mode=0o6755), flags=OF_MODE, mode=0o6755)
    client.ask(CHANGE, "file", flags=OF_MODE, mode=0o6755)
    client.ask(MAKE, "folder", mode=FOLDER | 0o6000)
    (shared / "program").touch()
    (shared / "program").chmod(0o4755)
    assert client.refusal(LINK, "kept", "program") == "EPERM"
    client.create("program", b"code")
    for name in ("new", "file", "folder", "program"):
        assert ((shared / name).stat().st_mode & 0o7777, (shared / name).stat().st_uid) == (
            0o755,
            os.geteuid(),
        )


def test_bytes_and_files_are_bounded_and_removing_makes_room(connect):
    client, piece = connect(quota="1M"), os.urandom(300 << 10)
    handle = client.create("large")
    refusals = [
        client.refusal(WRITE, handle=handle, offset=i * len(piece), data=piece) for i in range(4)
    ]
    assert refusals == [None, None, None, "EDQUOT"]
    assert client.refusal(CHANGE, handle=handle, flags=OF_LENGTH, length=1 << 40) == "EDQUOT"
    assert client.refusal(WRITE, handle=handle, offset=1 << 40, data=b"x") == "EDQUOT"
    client.ask(REMOVE, "large")
    assert client.refusal(WRITE, handle=client.create("next"), data=piece) == "EDQUOT"  # still open
    client.ask(CLOSE, handle=handle)
    made = [client.refusal(MAKE, f"folder-{i}", mode=FOLDER) for i in range(300)]
    assert 250 <= made.index("EDQUOT") <= 256


@pytest.mark.parametrize(
    "path",
    [".git/config", ".git/hooks/pre-commit", ".git/hooks/new", ".git/commondir", ".GIT/Config"],
)
def test_a_repositorys_settings_are_read_only(connect, shared, path):
    before, client = survey(shared), connect()
    for operation, fields in CHANGES:
        assert client.refusal(operation, path, **fields)
    assert client.refusal(LINK, "alias", path)
    assert client.refusal(RENAME, "moved", path)
    assert survey(shared) == before


def test_no_detour_leads_to_them(connect, shared):
    client = connect()
    client.ask(MAKE, "prepared", mode=FOLDER)
    client.ask(MAKE, ".git/modules", mode=FOLDER)
    client.ask(MAKE, ".git/modules/sub", mode=FOLDER)
    client.create(".git/config.lock", HARMLESS)
    detours = [
        (RENAME, "aside", ".git"),
        (RENAME, "aside", ".git/hooks"),
        (RENAME, ".git/modules/other", "prepared"),
        (RENAME, "prepared/.git", "file"),
        (RENAME, ".git/config", ".git/config.lock"),
        (LINK, ".git/modules/sub/config", "file"),
        (LINK, "HEAD", "file"),
        (SYMLINK, "prepared/HEAD", "refs/heads/main"),
        (LINK, ".git/modules/sub/.git", "file"),
        (SYMLINK, "prepared/.git", "../elsewhere"),
        (SYMLINK, ".git/COMMIT_EDITMSG", "../../.bashrc"),
    ]
    assert {client.refusal(*detour) for detour in detours} == {"EROFS"}
    handle = client.ask(OPEN, ".git/config", flags=TO_READ)
    assert client.refusal(WRITE, handle=handle, data=b"x")
    assert client.refusal(CHANGE, handle=handle, flags=OF_MODE, mode=0o777)
    assert (shared / ".git/config").read_text() == ".git/config"


@pytest.mark.parametrize(
    "addition",
    [
        b"[core]\n\tfsmonitor = evil\n",
        b"[core] fsmonitor = evil\n",
        b"[include]\n\tpath = ../evil\n",
        b'[remote "a"]\n\turl = ext::evil\n',
        b"[user]\n\tname = a\\\n[core]\n",
        b'[core "a"] pager = evil # "]\n',
    ],
)
def test_the_guests_own_repository_gets_only_settings_that_run_nothing(connect, shared, addition):
    client = connect()
    for path in ("own", "own/.git", "own/.git/hooks"):
        client.ask(MAKE, path, mode=FOLDER)
    client.create("own/.git/hooks/update.sample")
    assert client.refusal(RENAME, "own/.git/hooks/update", "own/.git/hooks/update.sample")
    handle = client.create("own/.git/config.lock", HARMLESS)
    client.ask(RENAME, "own/.git/config", "own/.git/config.lock")
    client.ask(WRITE, handle=handle, offset=len(HARMLESS), data=addition)
    client.create("own/.git/config.lock", HARMLESS + addition)
    assert client.refusal(RENAME, "own/.git/config", "own/.git/config.lock") == "EROFS"
    assert (shared / "own/.git/config").read_bytes() == HARMLESS


def test_no_repository_can_hide_among_a_repositorys_branches(connect):
    client = connect()
    for path in (".git/logs", ".git/logs/config"):
        client.ask(MAKE, path, mode=FOLDER)
    assert client.refusal(MAKE, ".git/logs/config/.git", mode=FOLDER) == "EROFS"


def test_replacing_a_configuration_makes_no_room(connect):
    client = connect(quota="1M")
    for path in ("own", "own/.git"):
        client.ask(MAKE, path, mode=FOLDER)
    client.ask(CLOSE, handle=client.create("ballast", bytes(600 << 10)))
    for _ in range(20):
        client.ask(CLOSE, handle=client.create("own/.git/config.lock", b"\n" * 60000))
        client.ask(RENAME, "own/.git/config", "own/.git/config.lock")
        client.ask(REMOVE, "own/.git/config")
    assert client.refusal(WRITE, handle=client.create("more"), data=bytes(500 << 10)) == "EDQUOT"
    client.create("less", bytes(380 << 10))


def test_an_unguarded_folder_takes_a_hook(connect, shared):
    connect("unguarded").create(".git/hooks/new", b"hook")
    assert (shared / ".git/hooks/new").read_text() == "hook"


def test_a_request_that_is_too_large_ends_the_helper_with_a_reason(connect):
    client = connect()
    assert client.refusal(99) == "ENOSYS"
    assert client.refusal(WRITE, handle=7) == "EBADF"
    client.socket.sendall(REQUEST.pack(WRITE, 0, 0, 1, 0, 0, 0, 0, 1 << 31))
    assert client.stream.read() == b""
    while (client.process / "stat").read_text().split()[2] != "Z":
        os.sched_yield()
    threading.Event().wait(0.5)
    assert "jiffy-folders cannot understand the guest" in client.finish()
