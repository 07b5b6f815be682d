"""Each kind of source gives the same image."""

import json
import os
import random
import shutil
import struct
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
from conftest import BUILD
from layouts import PACKERS, Layout, entry, layout, new_docker_save, old_docker_save, tar

LARGE = random.Random(1).randbytes(300_000) + bytes(100_000)
LAYERS = [
    tar([entry("a", b"first"), entry("gone", b"secret" * 100), entry("d/large", LARGE)]),
    tar([entry("a", b"second"), entry(".wh.gone")]),
]
FILES = {"a": b"second", "d/large": LARGE}
ROOT = tar(entry(name, data) for name, data in FILES.items())
OTHER = [tar([entry("other")])]


@pytest.mark.parametrize("packing", PACKERS)
def test_a_layout_with_any_compression(store, packing):
    disk = store.imported(layout(LAYERS, packing=packing))
    assert disk.files() == FILES
    assert b"secret" not in disk.path.read_bytes()


@pytest.mark.parametrize(
    "archive",
    [
        pytest.param(layout(LAYERS).archive(), id="oci"),
        pytest.param(old_docker_save({"small:1": [LAYERS[0], *LAYERS]}), id="old-docker"),
        pytest.param(new_docker_save(LAYERS), id="new-docker"),
        pytest.param(ROOT, id="root"),
    ],
)
def test_an_archive_from_a_file_or_compressed_from_a_pipe(store, archive):
    assert store.imported(archive).files() == FILES
    assert store.imported("-", input=PACKERS["zstd"](archive)).files() == FILES


@pytest.mark.parametrize("kind", ["docker-archive", "oci-archive"])
def test_what_skopeo_writes(store, kind):
    target = f"{kind}:{store.work}/made.tar"
    subprocess.check_output(["skopeo", "copy", f"oci:{store.place(layout(LAYERS))}", target])
    assert store.imported(target).files() == FILES


def test_an_ext4_file(store):
    copy = shutil.copy(store.imported(ROOT).path, store.work / "raw.ext4")
    assert store.imported(copy).files() == FILES


def test_a_root_with_a_manifest_of_its_own_is_still_a_root(store):
    files = {"manifest.json": b'[{"name": "app"}]', ".wh.kept": b""}
    assert store.imported(tar(entry(*file) for file in files.items())).files() == files


def test_a_folder_keeps_links_and_attributes(store):
    root = store.work / "root"
    (root / "d").mkdir(parents=True)
    for name, data in FILES.items():
        (root / name).write_bytes(data)
    os.link(root / "a", root / "d/twin")
    os.symlink("/etc", root / "out")
    os.mkfifo(root / "pipe", 0o600)
    os.setxattr(root / "a", "user.note", b"kept")
    rules = [(0x01, 6, -1), (0x02, 4, 4321), (0x04, 4, -1), (0x10, 4, -1), (0x20, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *rule) for rule in rules)
    os.setxattr(root / "a", "system.posix_acl_access", access)

    disk = store.imported(root)
    entries = disk.entries()
    assert disk.files() == FILES | {"d/twin": FILES["a"]}
    assert entries["a"] == entries["d/twin"]
    assert entries["pipe"][1:] == (0o10600, os.getuid(), os.getgid())
    assert b'"/etc"' in disk.ask("stat out")
    assert b'user.note (4) = "kept"' in disk.ask("ea_list a")
    assert b"e1 10 00 00" in disk.ask("ea_get -x a system.posix_acl_access")


def test_an_index_gives_its_plain_amd64_image(store):
    made = Layout()
    platforms = {
        "linux/arm64/v8": made.manifest(OTHER, architecture="arm64"),
        "linux/amd64/v3": made.manifest(OTHER),
        "windows/amd64": made.manifest(OTHER),
        "linux/amd64": made.manifest(LAYERS),
        "unknown/unknown": made.manifest([]),
    }
    assert store.imported(made.tag(made.index(platforms))).files() == FILES


def test_a_tag_chooses_among_several_images(store):
    made = layout(OTHER)
    made.tag(made.manifest(LAYERS), "1.2")
    for source in (made, old_docker_save({"a/small:latest": OTHER, "a/small:1.2": LAYERS})):
        path = store.place(source)
        assert "several images" in store.refusal(path)
        assert store.refusal(f"{path}:3").endswith("1.2")
        assert store.imported(f"{path}:1.2").files() == FILES
    assert store.imported(f"{path}:small:latest").files() == {"other": b""}


def test_a_tag_is_not_hidden_by_a_longer_one(store):
    made = layout(LAYERS)
    made.tag(made.manifest(OTHER), "other:latest")
    assert store.imported(f"{store.place(made)}:latest").files() == FILES


def test_what_docker_adds_to_an_index_or_leaves_out_of_it(store):
    made = layout(LAYERS)
    signature = {**made.manifest([]), "annotations": {"io.containerd.manifest.subject": "x"}}
    made.files["index.json"] = json.dumps({"manifests": [*made.listed, signature]}).encode()
    assert store.imported(made.archive()).files() == FILES
    assert store.imported(new_docker_save(LAYERS, index=b'{"manifests": null}')).files() == FILES


def test_a_shells_process_substitution(store):
    command = ["bash", "-c", '"$@" <(cat)', "-", *store.command("image", "import", "new")]
    subprocess.check_output(command, input=ROOT, env=store.environment)
    assert store.disk("new").files() == FILES


def test_settings_become_notes(store):
    settings = {"Env": ["A=1", "junk", "B="], "WorkingDir": "/w", "User": "", "Cmd": ["x", ""]}
    notes = store.imported(layout(LAYERS, **settings, Entrypoint=[""])).notes
    assert notes == ["env=A=1", "env=B=", "workdir=/w", "cmd=x", "cmd="]


def test_progress_goes_to_standard_error(store):
    result = store.call("image", "import", "new", store.place(layout(LAYERS)))
    assert result.stdout == b"new\n"
    assert b"jiffy: unpacking layer 2 of 2\n" in result.stderr


def test_an_ordinary_user_keeps_owners_and_devices(store):
    device = entry("null", kind=tarfile.CHRTYPE, devmajor=1, devminor=300, mode=0o666)
    layers = [tar([entry("owned", uid=100_000, gid=70_000, mode=0o4755), device])]
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        shutil.copytree(BUILD / "prefix/bin", f"{name}/bin")
        for program in ("jiffy-source", "jiffy-import"):
            shutil.copy(BUILD / "prefix/libexec/jiffy" / program, name)
        identity = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"]
        store.command = lambda *words: [*identity * (os.getuid() == 0), f"{name}/bin/jiffy", *words]
        store.home = Path(name, "home")
        store.environment |= {"JIFFY_HOME": str(store.home), "JIFFY_LIBEXEC": name}
        disk = store.imported(layout(layers).write(Path(name, "layout")))
    assert disk.entries()["owned"][1:] == (0o104755, 100_000, 70_000)
    assert b"number: 01:300" in disk.ask("stat null")


@pytest.mark.parametrize(("count", "size"), [(60_000, 0), (1, 64 << 20)])
def test_memory_does_not_grow_with_the_image(store, count, size):
    data = b"x" * size
    path = store.place(tar(entry(f"d/{number:090}", data) for number in range(count)))
    command = ["prlimit", f"--data={10 << 20}", *store.command("image", "import", "new", path)]
    subprocess.check_output(command, env=store.environment)
    assert len(store.disk("new").entries()) == count + 1
