"""Drives the jiffy command as a user would, and looks at the processes that it starts."""

import dataclasses
import json
import os
import subprocess
import time
import warnings
from pathlib import Path
from subprocess import DEVNULL, PIPE

BUILD = Path(os.environ["JIFFY_BUILD"])
PROGRAMS = BUILD / "tests/system"
EMULATED = "JIFFY_EMULATED" in os.environ
MIB = 1 << 20
HOUR = 3600
PATIENCE = 120

ORDINARY_ID = 54321
USERFAULTFD_GROUP = 54322
WITHOUT_DEVICES = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev && exec "$@"', "-")

started = []  # since the current test began


@dataclasses.dataclass(frozen=True)
class Jiffy:
    """One installation, state folder and identity. `source` is what `run` clones."""

    prefix: Path
    home: Path
    helpers: Path
    wrapper: tuple = ()
    source: tuple = ()

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    @property
    def environment(self):
        return {**os.environ, "JIFFY_HOME": str(self.home), "JIFFY_LIBEXEC": str(self.helpers)}

    def start(self, *arguments, **given):
        """Any jiffy command. It is killed at the end of the test, if it still runs."""
        command = [*self.wrapper, self.prefix / "bin/jiffy", *arguments]
        defaults = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, "env": self.environment}
        started.append(subprocess.Popen(command, **{**defaults, **given}))
        return started[-1]

    def call(self, *arguments, feed=None, **given):
        """Any jiffy command, to its end."""
        if feed is not None:
            given["stdin"] = PIPE
        return finish(self.start(*arguments, **given), feed)

    def output(self, *arguments, **given):
        """What a jiffy command prints. It must succeed."""
        return succeeded(self.call(*arguments, **given))

    def json(self, *arguments):
        return json.loads(self.output(*arguments, "--json"))

    def run(self, command, *options, **given):
        """A command in a new clone. A list runs directly, and a string in /bin/sh."""
        return self.call(*self.run_arguments(command, *options), **given)

    def run_output(self, command, *options, **given):
        return succeeded(self.run(command, *options, **given))

    def run_json(self, command, *options, **given):
        return json.loads(self.run(command, "--json", *options, **given).stdout)

    def run_until_ready(self, script, *options, **given):
        """Starts a script in a new clone, and returns once that has printed "ready"."""
        process = self.start(*self.run_arguments(script, *options), **given)
        assert process.stdout.readline() == b"ready\n", finish(process)
        return process

    def run_arguments(self, command, *options):
        words = ["sh", "-c", command] if isinstance(command, str) else command
        return ["run", *self.source, *options, "--", *words]

    def drive(self, scenario):
        """What driver.c prints when it takes a new clone through a scenario. It must succeed."""
        command = [PROGRAMS / "driver", self.source[1], scenario]
        started.append(subprocess.Popen(command, stdout=PIPE, stderr=PIPE, env=self.environment))
        return succeeded(finish(started[-1]))

    def create(self, name, *options):
        """Makes a snapshot, and returns a Jiffy that clones it."""
        result = self.call("snapshot", "create", name, *options)
        if EMULATED and b"kernel panic" in result.stderr:  # docs/emulation.md has the fault
            warnings.warn(f"booting again after: {result.stderr!r}", stacklevel=2)
            result = self.call("snapshot", "create", name, *options)
        succeeded(result)
        return self.but(source=("--snapshot", name))

    @property
    def snapshot_folder(self):
        return self.home / "snapshots" / self.source[1]

    def with_helpers(self, label, files):
        """The same, with some of the installed helper files replaced."""
        folder = self.helpers.with_name(f"{self.helpers.name}+{label}")
        if not folder.exists():
            folder.mkdir()
            for helper in self.helpers.iterdir():
                (folder / helper.name).symlink_to(files.get(helper.name, helper))
        return self.but(helpers=folder)

    def with_monitor(self, name):
        """The same, with one of the test monitors that meson.build lists."""
        return self.with_helpers(name, {"jiffy-vmm": PROGRAMS / f"vmm-{name}"})

    def as_ordinary_user(self, userfaultfd):
        """The same, without root. It hands the state folder's own folders over to that user."""
        for folder, _, _ in os.walk(self.home):
            os.chown(folder, ORDINARY_ID, ORDINARY_ID)
        groups = f"--groups={USERFAULTFD_GROUP}" if userfaultfd else "--clear-groups"
        identity = (f"--reuid={ORDINARY_ID}", f"--regid={ORDINARY_ID}", groups)
        return self.but(wrapper=("setpriv", *identity))

    def sharing_snapshot(self, home):
        """The same in another state folder, which gets hard links to the snapshot's files."""
        other = self.but(home=home)
        other.snapshot_folder.mkdir(parents=True)
        for file in self.snapshot_folder.iterdir():
            file.chmod(0o444)
            os.link(file, other.snapshot_folder / file.name)
        return other


def finish(process, feed=None):
    output, errors = process.communicate(feed)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def succeeded(result):
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout.decode()


def assert_refused(result, *phrases, after_progress=False):
    """Jiffy failed with status 125 and one line, which holds each phrase."""
    lines = result.stderr.decode().splitlines()
    assert (result.returncode, result.stdout) == (125, b""), lines
    assert len(lines) == 1 or after_progress, lines
    assert lines[-1].startswith("jiffy: ")
    for phrase in phrases:
        assert phrase in lines[-1]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def monitor_of(process):
    """The /proc folder of the monitor that a jiffy command has started."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    (pid,) = wait_until(lambda: children.read_text().split())
    return Path("/proc", pid)


def fields(path):
    """A file of "Name: value" lines, such as /proc/PID/status."""
    pairs = (line.partition(":") for line in path.read_text().splitlines())
    return {name: value.strip() for name, _, value in pairs}
