"""Bad sources. Store.refusal checks that each leaves nothing behind."""

import gzip
import random
import subprocess

import pytest
from layouts import (
    PACKERS,
    Layout,
    entry,
    folder,
    hard_link,
    layout,
    old_docker_save,
    symlink,
    tar,
)

LAYER = tar([entry("a", random.Random(1).randbytes(4096)), entry("b", b"needle" * 9000)])
FOREIGN_PROGRAM = b"\x7fELF\2\1\1".ljust(18, b"\0") + b"\xb7".ljust(64, b"\0")


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("archive", [LAYER, layout([LAYER]).archive()], ids=["root", "oci"])
def test_a_truncated_archive(store, archive, packing):
    packed = PACKERS[packing](archive)
    assert "truncated" in store.refusal(packed[: len(packed) // 2])


def test_a_root_that_is_cut_between_two_entries(store):
    assert "truncated" in store.refusal(LAYER[: 512 + 4096])


def test_each_blob_is_checked(store):
    made = layout([LAYER])
    for name in [name for name in made.files if name.startswith("blobs")]:
        whole = made.files[name]
        made.files[name] = whole[:-1] + b"!"
        assert f"does not match its digest sha256:{name[-64:]}" in store.refusal(made)
        made.files[name] = whole[:-1]
        assert "truncated" in store.refusal(made)
        del made.files[name]
        assert "is missing" in store.refusal(made.archive())
        made.files[name] = whole


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [(b"needle", b"noodle", "layer 1 of 1"), (b"A=1", b"A=2", "configuration")],
)
def test_what_docker_saved_is_checked(store, old, new, part):
    saved = old_docker_save({"small:1": [LAYER]}, Env=["A=1"])
    assert f"{part} does not match" in store.refusal(saved.replace(old, new))


def test_a_digest_is_never_taken_for_a_path(store):
    made = Layout().tag({"digest": "sha256:../../../../etc/passwd", "size": 1})
    assert "is not a SHA-256" in store.refusal(made)


def test_another_architecture(store):
    made = Layout()
    made.tag(made.index({"linux/arm64": made.manifest([LAYER], architecture="arm64")}))
    saved = old_docker_save({"small:1": [LAYER]}, architecture="arm64")
    for source in (made, layout([LAYER], architecture="arm64"), saved):
        assert "it is for linux/arm64; get it with --platform" in store.refusal(source)
    root = tar([entry("usr/bin/dash", FOREIGN_PROGRAM), symlink("bin/sh", "/usr/bin/dash")])
    assert "another processor" in store.refusal(root)


@pytest.mark.parametrize(
    ("entries", "reason"),
    [
        ([entry("../escape")], "leads out of the image"),
        ([entry("a/../../escape")], "leads out of the image"),
        ([entry("../.wh.escape")], "leads out of the image"),
        ([hard_link("a", "../../etc/passwd")], "leads out of the image"),
        ([hard_link("a", "/etc/passwd")], "does not have"),
        ([folder("d"), hard_link("d/loop", "d")], "hard link of a folder"),
        ([symlink("a", "b"), symlink("b", "a"), entry("a/c")], "not a folder"),
        ([entry("a"), entry("a/b")], "not a folder"),
        ([entry(".")], "root folder"),
        ([entry("x" * 256)], "too long a name"),
        ([entry("x/" * 3000 + "y")], "too long a path"),
        ([entry("a", uid=1 << 40)], "an owner"),
        ([entry("a", attributes={"user.big": "x" * 5000})], "attribute 'user.big'"),
        ([entry("../\x1b[2J")], r"\x1b[2J"),
    ],
)
def test_a_bad_entry(store, entries, reason):
    assert reason in store.refusal(layout([tar(entries)]))


@pytest.mark.parametrize(
    "layers",
    [
        pytest.param([tar([entry("a", bytes(3 << 20))])], id="one-file"),
        pytest.param([tar([entry("a", bytes(1 << 20))])] * 3, id="several-layers"),
        pytest.param([tar(entry(str(number)) for number in range(600))], id="empty-files"),
        pytest.param([tar([entry("d/" * 600 + "a")])], id="unlisted-folders"),
        pytest.param([tar([]) + bytes(3 << 20)], id="padding"),
    ],
)
def test_layers_that_expand_past_the_limit(store, layers):
    refusal = store.refusal(layout(layers), "--limit-size=2M")
    assert refusal.startswith("limit:")
    assert "2 MiB" in refusal


def test_a_header_alone_is_enough_to_refuse_a_huge_file(store):
    header, _ = entry("a", size=33 << 30)
    assert "limit of 32768 MiB" in store.refusal(gzip.compress(header.tobuf()))


@pytest.mark.parametrize("index", [b"{", b"[]", b'{"manifests": [1]}', b" " * (5 << 20)], ids=len)
def test_a_malformed_index(store, index):
    made = layout([LAYER])
    made.files["index.json"] = index
    assert store.refusal(made).startswith(("damaged", "invalid"))


def test_indexes_nested_too_deeply(store):
    made = Layout()
    descriptor = made.manifest([LAYER])
    for _ in range(4):
        descriptor = made.document("index", manifests=[descriptor])
    assert "nested" in store.refusal(made.tag(descriptor))


def test_what_is_no_image_at_all(store):
    assert "not a raw ext4 file system, a tar file" in store.refusal(b"words\n" * 999)
    assert "not a raw ext4 file system, a tar file" in store.refusal(b"")
    assert "is not a tar file" in store.refusal(layout([b"words\n" * 999]))
    assert "write docker://python:3.12" in store.refusal("python:3.12")
    assert "check the path" in store.refusal("./absent")


def test_a_failed_import_leaves_the_image_of_that_name(store):
    store.imported(tar([entry("a", b"kept")]))
    assert store.call("image", "import", "new", store.place(LAYER[:999])).returncode == 125
    assert store.disk("new").files() == {"a": b"kept"}


def test_prune_frees_what_a_killed_import_left(store):
    command = store.command("image", "import", "new", "-")
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=store.environment, **pipes) as process:
        process.stderr.readline()
        (stage,) = store.home.glob("tmp/*")
        (stage / "fetched").mkdir()
        (stage / "fetched/blob").write_bytes(LAYER)
        assert store.json("prune") == {"removed": [], "freed": 0}
        process.kill()
    assert store.json("prune")["freed"] >= len(LAYER)
    assert not stage.exists()


def test_a_gzip_file_with_a_wrong_checksum(store):
    packed = gzip.compress(LAYER, compresslevel=0)
    assert "damaged" in store.refusal(packed.replace(b"needle", b"noodle", 1))


def test_a_malformed_extended_header(store):
    assert "damaged" in store.refusal(tar([entry("x" * 150)]).replace(b"160 path", b"999 path"))


def test_tangles_that_would_take_hours(store):
    whiteouts = [*(entry(f"d/{number}") for number in range(3000)), *[entry(".wh..wh..opq")] * 3000]
    links = [symlink(f"{number}", "d/../" * 800 + f"{number + 1}") for number in range(39)]
    links = [folder("d"), folder("39"), *links, *(entry(f"0/{number}") for number in range(999))]
    for entries in (whiteouts, links):
        assert "too tangled" in store.refusal(layout([tar(entries)]))


def test_what_docker_saved_after_it_was_unpacked(store):
    subprocess.run(
        ["tar", "-x"], input=old_docker_save({"a:1": [LAYER]}), cwd=store.work, check=True
    )
    assert "give that file" in store.refusal(store.work)


@pytest.mark.parametrize("kind", ["image", "snapshot", "volume"])
def test_the_emulated_host_says_why_it_lacks_what_was_made_outside(store, kind):
    store.environment["JIFFY_EMULATED"] = "1"
    said = store.call(kind, "rm", "outside").stderr
    assert b"'outside' on the emulated host, which has a store of its own" in said
