"""The Python package: from a git URL on Debian, and from its wheel in a bare root.

What is installed is the last commit. It is compiled once, since pip caches what it builds from a
commit. Each installation runs its guests on its own emulated host.
"""

import bz2
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import bare_root
import layouts
import pytest
from test_install import EMULATOR, IS_ROOT, ROOT, run

pytestmark = pytest.mark.long

IMAGE = EMULATOR.parents[2] / "tests/system/debian.ext4"
MAKE_WHEEL = [ROOT / "sdk/python/make_wheel", sys.prefix]
EMULATE = ["emulate", "--fresh", "--offline", "--"]
USER = 54321
AS_USER = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"] if IS_ROOT else []
(EXAMPLE,) = re.findall(r"^```python\n(.*?)^```$", (ROOT / "README.md").read_text(), re.M | re.S)

# A function that each of these source packages defines, by which to know its code in a file.
FINGERPRINTS = {
    "acl": "acl_get_file",
    "bzip2": "BZ2_bzDecompress",
    "c-ares": "ares_query",
    "e2fsprogs": "ext2fs_initialize",
    "glib2.0": "g_malloc",
    "glibc": "__libc_start_main",
    "jansson": "json_delete",
    "libarchive": "archive_read_new",
    "libcap2": "cap_set_proc",
    "libslirp": "slirp_new",
    "liburing": "io_uring_submit",
    "libzstd": "ZSTD_decompressStream",
    "nettle": "nettle_sha256_init",
    "node-undici": "llhttp_execute",
    "openssl": "SSL_new",
    "pcre2": "pcre2_compile_8",
    "sqlite3": "sqlite3_step",
    "xz-utils": "lzma_code",
    "zlib": "inflate",
}


@pytest.fixture(scope="module")
def base():
    with tempfile.TemporaryDirectory(prefix="jiffy-wheel-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def url():
    """pip looks in its cache only if it has both the package's name and the commit.

    With a name, older releases of pip refuse a URL that has no host.
    """
    commit = run("git", "rev-parse", "HEAD", folder=ROOT).strip()
    return f"jiffyvm @ git+{ROOT.as_uri().replace('://', '://localhost')}@{commit}"


@pytest.fixture(scope="module")
def from_git(base, url):
    """The folder of programs of a virtual environment, into which pip has built the package."""
    run("/usr/bin/python3", "-m", "venv", base / "git")
    run(base / "git/bin/pip", "install", url, PIP_CACHE_DIR=base / "cache")
    return base / "git/bin"


@pytest.fixture(scope="module")
def wheel(base, url, from_git):
    run(*MAKE_WHEEL, url, base, PIP_CACHE_DIR=base / "cache")
    (made,) = base.glob("*.whl")
    return made


def test_the_wheel_holds_one_package_for_every_python(wheel):
    assert re.fullmatch(r"jiffyvm-[\d.]+-py3-none-manylinux_2_34_x86_64\.whl", wheel.name)
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0].split("-")[0] for name in names} == {"jiffyvm"}
    assert "jiffyvm/py.typed" in names
    assert not [name for name in names if name.endswith((".pyc", ".c", ".a", ".h"))]


def test_a_wheel_that_needs_a_library_of_the_host_is_refused(tmp_path):
    contents = tmp_path / "contents"
    facts = contents / "needy-1.dist-info"
    facts.mkdir(parents=True)
    (facts / "METADATA").write_text("Metadata-Version: 2.1\nName: needy\nVersion: 1\n")
    (facts / "WHEEL").write_text("Wheel-Version: 1.0\nTag: py3-none-linux_x86_64\n")
    shutil.copy(EMULATOR, contents)  # which an ordinary build links with libjansson.so
    run(sys.executable, "-m", "wheel", "pack", contents, "--dest-dir", contents)

    command = [*MAKE_WHEEL, *contents.glob("*.whl"), tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode != 0 and "libjansson" in result.stdout
    assert not list(tmp_path.glob("*.whl"))


@pytest.fixture(scope="module")
def package(base, wheel):
    zipfile.ZipFile(wheel).extractall(base / "unpacked")
    return base / "unpacked/jiffyvm"


@pytest.fixture(scope="module")
def notices(package):
    return (package / "NOTICES.txt").read_text()


@pytest.fixture(scope="module")
def credits(notices):
    """Each source package that the notices list, with its version and a file that holds it."""
    listing = notices[: notices.index("\n====")]
    return {
        (source, version, file)
        for source, version, files in re.findall(r"^(\S+) (\S+)\n((?:  \S+\n)+)", listing, re.M)
        for file in files.split()
    }


@pytest.fixture(scope="module")
def binaries(package):
    files = [path for path in package.rglob("*") if path.is_file()]
    return {str(path.relative_to(package)): path for path in files if b"\0" in path.read_bytes()}


def test_the_notices_name_each_binary_file(binaries, credits):
    assert {file for _, _, file in credits} == set(binaries)


def test_the_notices_name_each_library_in_each_file_that_has_its_code(binaries, credits):
    found = set()
    for name, path in binaries.items():
        if path.read_bytes().startswith(b"\x7fELF"):
            symbols = run("nm", "--defined-only", path) + run("nm", "-D", "--defined-only", path)
            defined = set(re.findall(r" (\w+)(?:@.*)?$", symbols, re.M))
            found |= {(source, name) for source, mark in FINGERPRINTS.items() if mark in defined}
    assert {source for source, _ in found} == set(FINGERPRINTS)
    found.add(("fuse3", "libexec/jiffy/initrd"))  # in the agent, which has no symbols
    assert found <= {(source, file) for source, _, file in credits}


def test_the_notices_have_the_versions_of_the_kernels_and_of_busybox(package, credits):
    for kernel, modules in [("vmlinux", "initrd"), ("emulated-vmlinux", "emulated-initrd")]:
        image = (package / "libexec/jiffy" / kernel).read_bytes()
        version = re.search(rb"Linux version .* Debian (6\.\S+) \(", image)[1].decode()
        for name in (kernel, modules):
            assert ("linux-6.12", version, f"libexec/jiffy/{name}") in credits

    disk = "libexec/jiffy/default.ext4"
    version = re.search(rb"BusyBox v\S+ \(Debian ([^+)]+)", (package / disk).read_bytes())[1]
    on_disk = {source: version for source, version, file in credits if file == disk}
    assert set(on_disk) == {"busybox", "glibc"}
    assert on_disk["busybox"].startswith(version.decode())


def test_each_source_has_its_notice_and_the_licences_that_it_refers_to(notices, credits):
    _, *parts = re.split(r"^={80}\n((?:Notice|Text) of \S+)\n={80}$", notices, flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    for source, _, _ in credits:
        assert "copyright" in sections[f"Notice of {source}"].lower()
    for licence in re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notices):
        assert sections[f"Text of {licence}"].strip() == Path(licence).read_text().strip()


def assert_is_what_the_readme_says(printed):
    assert printed.splitlines() == re.findall(r"print\(.*  # (.*)", EXAMPLE) != []


def test_an_installation_from_git_runs_the_readme_example(from_git, tmp_path):
    (tmp_path / "example.py").write_text(EXAMPLE)
    script = '"$0/jiffy" image import python "$1" >&2 && "$0/python" example.py'
    command = [from_git / "jiffy", *EMULATE, "sh", "-c", script, from_git, IMAGE]
    assert_is_what_the_readme_says(run(*command, folder=tmp_path))


def test_a_missing_extra_is_named(from_git):
    for command, extra in [
        (["jiffy-mcp"], "[mcp]"),
        (["python", "-c", "import jiffyvm.ray"], "[ray]"),
    ]:
        result = subprocess.run(
            [from_git / command[0], *command[1:]], capture_output=True, text=True
        )
        assert result.returncode != 0 and extra in result.stderr


def make_oci_archive():
    """BusyBox, and a layer in each compression with a file that is named after it."""
    busybox = layouts.entry("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755)
    links = [layouts.symlink(f"bin/{name}", "busybox") for name in ["sh", "cat", "wget", "httpd"]]
    layers = {"": layouts.tar([busybox, *links])}
    for packing in ["gzip", "xz", "zstd"]:
        layers[packing] = layouts.tar([layouts.entry(packing, f"{packing}\n".encode())])

    layout = layouts.Layout()
    manifest = layout.document(
        "manifest",
        config=layout.blob("config.v1+json", layouts.configuration(layers.values())),
        layers=[
            layout.blob(f"layer.v1.tar+{packing}".rstrip("+"), layouts.PACKERS[packing](layer))
            for packing, layer in layers.items()
        ],
    )
    return layout.tag(manifest).archive()


@pytest.fixture(scope="module")
def in_bare_root(base, wheel):
    """An ordinary user installs the wheel there. Gives what a step of the scenario returned."""
    root = base / "root"
    home = root / bare_root.HOME
    bare_root.make(root)
    run(root / bare_root.PYTHON, "-m", "pip", "download", "--dest", home / "wheels", wheel)
    (home / "example.py").write_text(EXAMPLE)
    (home / "image.tar").write_bytes(make_oci_archive())
    files = layouts.tar([layouts.entry("note", b"given\n")])
    (home / "files.tar.bz2").write_bytes(bz2.compress(files))
    shutil.copy(IMAGE, home / "python.ext4")
    shutil.copy(Path(__file__).with_name("wheel_scenario.py"), home)
    if IS_ROOT:
        os.chown(home, USER, USER)

    there = [*AS_USER, *bare_root.entrance(root)]
    run(*there, f"/{bare_root.PYTHON}", "-m", "venv", "venv")
    run(*there, "pip", "install", "--no-index", "--find-links=wheels", "jiffyvm")
    results = json.loads(run(*there, "jiffy", *EMULATE, "python", "wheel_scenario.py"))

    def value_of(step):
        assert "value" in results[step], results[step]["traceback"]
        return results[step]["value"]

    return value_of


def test_the_bare_root_is_as_old_and_as_empty_as_the_wheel_allows(in_bare_root):
    expected = {"libc": "glibc 2.34", "python": ["3", "10"], "is_root": False, "system_folders": []}
    assert in_bare_root("host") == expected


def test_the_doctor_finds_the_bare_root_fit(in_bare_root):
    good = {check["name"] for check in in_bare_root("doctor") if check["verdict"] == "good"}
    assert good >= {"kvm", "jail", "guest", "state", "network"}


def test_the_command_runs_an_oci_archive_in_the_bare_root(in_bare_root):
    assert in_bare_root("command") == "gzip\nxz\nzstd\n"


def test_a_volume_lasts_in_the_bare_root(in_bare_root):
    assert in_bare_root("volume") == "given\nwritten\n"


def test_the_network_carries_a_page_both_ways_in_the_bare_root(in_bare_root):
    assert in_bare_root("network") is True


def test_a_wait_for_a_full_pool_ends_in_its_own_error_on_python_3_10(in_bare_root):
    assert in_bare_root("full_pool") == ["LimitError"]


def test_the_readme_example_runs_in_the_bare_root(in_bare_root):
    assert_is_what_the_readme_says(in_bare_root("readme"))
