"""The store, with no VM. e2fsprogs reads what an import has made."""

import json
import os
import struct
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["JIFFY_BUILD"])
PAGE = 4096
HEADER_SIZE = 344  # docs/formats.md has the manifest's layout


class Disk:
    def __init__(self, path, notes=()):
        self.path, self.notes = path, notes
        checked = subprocess.run(["/sbin/e2fsck", "-fn", path], capture_output=True, text=True)
        assert checked.returncode == 0 or "lost+found not found" in checked.stdout, checked.stdout
        assert "Fix?" not in checked.stdout

    def ask(self, request):
        return subprocess.run(
            ["/sbin/debugfs", "-R", request, self.path], capture_output=True
        ).stdout

    def entries(self, folder=""):
        """The inode, mode, owner and group for each path."""
        found = {}
        for line in self.ask(f'ls -p "/{folder}"').decode(errors="surrogateescape").split("\n"):
            if line and (fields := line.split("/"))[5] not in (".", "..", "lost+found"):
                inode, mode, uid, gid, name = fields[1:6]
                found[folder + name] = (int(inode), int(mode, 8), int(uid), int(gid))
                if mode.startswith("04"):
                    found |= self.entries(f"{folder}{name}/")
        return found

    def files(self):
        paths = (path for path, facts in self.entries().items() if facts[1] >> 12 == 0o10)
        return {path: self.ask(f'cat "/{path}"') for path in paths}


class Store:
    def __init__(self, work):
        self.work, self.home = work, work / "home"
        self.environment = {**os.environ, "JIFFY_HOME": str(self.home)}

    def command(self, *arguments):
        return [BUILD / "prefix/bin/jiffy", *arguments]

    def call(self, *arguments, **given):
        return subprocess.run(
            self.command(*arguments), capture_output=True, env=self.environment, timeout=60, **given
        )

    def output(self, *arguments, **given):
        result = self.call(*arguments, **given)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode()

    def json(self, *arguments):
        return json.loads(self.output(*arguments, "--json"))

    def place(self, source):
        """Takes a path, bytes or a Layout."""
        if isinstance(source, bytes):
            (self.work / "source").write_bytes(source)
            return self.work / "source"
        return source.write(self.work / "layout") if hasattr(source, "write") else source

    def imported(self, source, *options, **given):
        self.output("image", "import", "new", self.place(source), *options, **given)
        return self.disk("new")

    def refusal(self, source, *options):
        """The error's code and message. Nothing may be left behind."""
        result = self.call("image", "import", "bad", self.place(source), "--json", *options)
        assert result.returncode == 125
        assert not [*self.home.glob("tmp/*"), *self.home.glob("images/bad")]
        return "{code}: {message}".format(**json.loads(result.stdout)["error"])

    def disk(self, name):
        manifest = (self.home / "images" / name / "manifest").read_bytes()
        pages, _, count, _, _, notes_size = struct.unpack_from("<6I", manifest, 52)
        notes_start = HEADER_SIZE + 16 * count
        path = self.work / "disk"
        with path.open("wb") as disk, (self.home / "images" / name / "layer-0").open("rb") as layer:
            for first, length, position in struct.iter_unpack(
                "<3I4x", manifest[HEADER_SIZE:notes_start]
            ):
                disk.seek(first * PAGE)
                disk.write(os.pread(layer.fileno(), length * PAGE, position * PAGE))
            disk.truncate(pages * PAGE)
        return Disk(path, manifest[notes_start:][:notes_size].decode().split("\0")[:-1])

    def volume(self, name):
        return Disk(self.home / "volumes" / name / "disk")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)
