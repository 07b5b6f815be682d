"""Kills, signals and a full disk strike at random, and no write is lost without an error."""

import contextlib
import hashlib
import itertools
import os
import random
import signal
import subprocess
import time

import pytest
from cramped import fill, home_on
from harness import HOUR, fields, finish, wait_until
from kept import Box

pytestmark = [pytest.mark.long, pytest.mark.second_lane, pytest.mark.time_limit(HOUR)]

OPERATIONS = 300


class Trial:
    """Writes files to a volume amid mishaps, and notes those that it was told nothing against."""

    def __init__(self, clones, folder):
        self.clones, self.folder = clones, folder
        self.chance = random.Random(15)
        self.numbers = itertools.count()
        self.promised = set()
        self.durations = {}  # of the first use of each command
        self.box, self.holders = None, []
        self.operations = self.errors = 0

    def strike(self, process):
        mishap = self.chance.choice(["none"] * 3 + ["signal", "signal", "kill", "full"])
        number = self.chance.choice([signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
        share = self.chance.random()
        if mishap == "none":
            return
        time.sleep(share * 1.2 * self.durations.get(process.args[1], 0))
        if mishap == "signal":
            process.send_signal(number)
        elif mishap == "full":
            fill(self.clones)
        else:
            self.kill_one(self.holders or self.children_of(process), share)

    @staticmethod
    def children_of(process):
        with (
            contextlib.suppress(OSError),
            open(f"/proc/{process.pid}/task/{process.pid}/children") as file,
        ):
            return [os.pidfd_open(int(pid)) for pid in file.read().split()]
        return []

    @staticmethod
    def kill_one(pidfds, share):
        with contextlib.suppress(ProcessLookupError):
            for pidfd in pidfds[int(share * 1000) % 2 :][:1] or pidfds:
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)

    def operate(self, *arguments):
        """Returns its output, or None if it has told of a failure or was killed outright."""
        began = time.monotonic()
        process = self.clones.start(*arguments)
        self.strike(process)
        result = finish(process)
        self.durations.setdefault(arguments[0], time.monotonic() - began)
        (self.clones.home / "ballast").unlink(missing_ok=True)
        self.operations += 1
        has_failed = b"jiffy: " in result.stderr or result.returncode in (125, -signal.SIGKILL)
        self.errors += has_failed
        return None if has_failed else result

    def write(self, *command):
        """The set of names that the command says it has written."""
        name = str(next(self.numbers))
        script = f"seq {name} 9999 >/work/{name} && echo {name}"
        result = self.operate(*command, "--", "sh", "-c", script)
        return set(result.stdout.decode().split()) if result else set()

    def copy(self):
        name = str(next(self.numbers))
        (self.folder / name).write_text(contents(name))
        result = self.operate("cp", self.folder / name, f"{self.box.name}:/work")
        return {name} if result and result.returncode == 0 else set()

    def await_volume(self):
        wait_until(lambda: self.clones.json("volume", "ls")[0]["users"] == "none")

    def run(self):
        self.promised |= self.write("run", *self.clones.source, "-v", "work:/work")
        self.await_volume()

    def keep(self):
        self.box = Box.start(self.clones, "-v", "work:/work")
        monitor = self.box.monitor
        pids = monitor.name, fields(monitor / "status")["PPid"]
        self.holders = [os.pidfd_open(int(pid)) for pid in pids]
        pending = set()
        for _ in range(self.chance.randint(1, 6)):
            step = self.chance.choice(["exec", "exec", "cp", "sync"])
            if step != "sync":
                pending |= self.copy() if step == "cp" else self.write("exec", self.box.name)
            elif (result := self.operate("exec", self.box.name, "sync")) and not result.returncode:
                self.promised |= pending
        result = self.operate("stop", self.box.name)
        if result and result.returncode < 0:  # a signal has ended it, so it is repeated
            result = self.clones.call("stop", self.box.name)
        if result and result.returncode == 0:
            self.promised |= pending
        self.clones.call("stop", self.box.name)
        while self.holders:
            os.close(self.holders.pop())
        self.await_volume()


def contents(name):
    return "".join(f"{number}\n" for number in range(int(name), 10000))


def test_no_write_to_a_volume_is_lost_in_silence(base, folder, record_property):
    with home_on(base, folder / "home", "-t", "tmpfs", "-o", "size=96M", "small") as clones:
        clones.output("volume", "create", "work", "--size=64M")
        trial = Trial(clones, folder)
        while trial.operations < OPERATIONS:
            trial.chance.choice([trial.run, trial.run, trial.keep])()
        listing = clones.run_output("cd /work; md5sum [0-9]*", "-v", "work:/work")
        subprocess.check_call(["/sbin/e2fsck", "-fn", clones.home / "volumes/work/disk"])

    found = dict(line.split()[::-1] for line in listing.splitlines())
    wanted = {name: hashlib.md5(contents(name).encode()).hexdigest() for name in trial.promised}
    record_property("figures", f"{len(wanted)} writes promised, {trial.errors} errors")
    assert {name: found.get(name) for name in wanted} == wanted
    assert len(wanted) > OPERATIONS / 5
    assert trial.errors > OPERATIONS / 10
