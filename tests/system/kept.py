"""Sandboxes that stay, for the tests that start them."""

import dataclasses
import json
from pathlib import Path

from harness import Jiffy, succeeded


@dataclasses.dataclass(frozen=True)
class Box:
    jiffy: Jiffy
    name: str

    @classmethod
    def start(cls, jiffy, *options):
        return cls(jiffy, jiffy.output("start", *jiffy.source, *options).strip())

    def call(self, script, *options, **given):
        return self.jiffy.call("exec", *options, self.name, "--", "sh", "-c", script, **given)

    def output(self, script, *options, **given):
        return succeeded(self.call(script, *options, **given))

    def fork(self):
        return Box(self.jiffy, self.jiffy.output("fork", self.name).strip())

    def checkpoint(self, name):
        return self.jiffy.create(name, "--from", self.name)

    def reset(self):
        self.jiffy.output("reset", self.name)

    def stop(self):
        self.jiffy.output("stop", self.name)

    @property
    def entry(self):
        (found,) = (entry for entry in self.jiffy.json("ps") if entry["name"] == self.name)
        return found

    @property
    def monitor(self):
        return Path("/proc", str(self.entry["monitor_pid"]))


def stop_all(jiffy):
    if names := [entry["name"] for entry in json.loads(jiffy.output("ps", "--json"))]:
        jiffy.output("stop", *names)
