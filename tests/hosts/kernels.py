"""Debian's kernels for the test hosts, each with an initial RAM disk that starts KVM."""

import contextlib
import fcntl
import os
import re
import shutil
import stat
import subprocess
from pathlib import Path

from make_initrd import Entry, encode
from tools import cache_folder
from unpack_kernel import Modules, cached_tree, extract_elf

META_PACKAGES = {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"}
LATER_SUITES = ("stable-backports", "unstable")
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def output(*command, **given):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **given).stdout


def apt_for_later_suites(folder):
    """Options that give apt lists of its own, from this machine's own source of Debian."""
    sources = output("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split()
    assert sources, "apt knows no Debian source; run apt-get update"
    (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
    (folder / "sources.list").write_text(
        "".join(f"deb [signed-by={KEYRING}] {sources[0]} {suite} main\n" for suite in LATER_SUITES)
    )
    settings = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": folder / "none",
        "Dir::State::Lists": folder / "lists",
        "Dir::State::Status": os.devnull,
        "Dir::Cache": folder,
        "Acquire::Languages": "none",
        "APT::Sandbox::User": "root",
    }
    return [f"-o{name}={value}" for name, value in settings.items()]


def download_newest(folder):
    apt = apt_for_later_suites(folder / "apt")
    output("apt-get", *apt, "-qq", "update")
    # It lists the highest version first.
    listing = output("apt-cache", *apt, "show", "linux-image-amd64")
    release = re.search(r"^Depends: .*?linux-image-(\S+)", listing, re.M)[1]
    tree = folder / release
    if not tree.exists():
        partial = folder / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        parts = [f"linux-{part}-{release}" for part in ("binary", "modules")]
        output("apt-get", *apt, "-qq", "download", *parts, cwd=partial)
        for package in list(partial.glob("*.deb")):
            output("dpkg-deb", "--extract", package, partial / "tree")
        (partial / "tree").rename(tree)
        shutil.rmtree(partial)
    return tree


@contextlib.contextmanager
def newest_tree():
    folder = cache_folder() / "newest"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield download_newest(folder)


def make_initrd(modules, vendor):
    wanted = ["ata_piix", "sd_mod", "ext4", f"kvm_{vendor}"]
    if "crc32c_generic" in modules.files:  # which ext4 does not say that it needs
        wanted.insert(0, "crc32c_generic")
    program, folder = stat.S_IFREG | 0o755, stat.S_IFDIR | 0o755
    entries = [
        *(Entry(name, folder) for name in ("dev", "modules", "root")),
        Entry("busybox", program, Path(shutil.which("busybox")).read_bytes()),
        Entry("init", program, Path(__file__).with_name("first_init").read_bytes()),
        *(
            Entry(f"modules/{order:02}-{name}.ko", program, modules.read(name))
            for order, name in enumerate(modules.closure(wanted))
        ),
        Entry("TRAILER!!!", 0),
    ]
    return b"".join(encode(inode, entry) for inode, entry in enumerate(entries, start=1))


def install(host, folder):
    """Writes `linux` and `initrd` there."""
    package = META_PACKAGES.get(host.kernel)
    with cached_tree(package, "emulated_kernel_deb") if package else newest_tree() as tree:
        (folder / "linux").write_bytes(extract_elf(next(tree.rglob("vmlinuz*")).read_bytes()))
        (folder / "initrd").write_bytes(make_initrd(Modules(tree), host.vendor))
