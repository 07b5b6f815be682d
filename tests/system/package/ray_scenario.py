"""Takes a real Ray cluster through its paces, and prints what happened as JSON.

test_ray.py starts it in namespaces of its own, where the only network is loopback. Two nodes have
KVM, and a third has not.
"""

import contextlib
import ctypes
import dataclasses
import io
import itertools
import json
import os
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import jiffyvm.ray
import ray
from ray.cluster_utils import Cluster

CLONE_NEWNS = 0x20000
# A node waits only 15 s for its agents to choose these, which is too little when emulated.
PORTS = ["metrics_agent", "metrics_export", "dashboard_agent_listen", "runtime_env_agent"]
PATIENT = {  # for an emulated host
    "health_check_failure_threshold": 1000,
    "worker_register_timeout_seconds": 900,
    "agent_register_timeout_ms": 900000,
    "enable_worker_prestart": False,
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    "memory_monitor_refresh_ms": 0,
    "raylet_report_resources_period_milliseconds": 2000,
}
FAULTS = ["1", "x", "generator", "odd", "crash", "5"]
began = time.monotonic()
facts = {}


def note(name, value):
    facts[name] = value
    print(f"{time.monotonic() - began:.0f} s: {name}", file=sys.stderr, flush=True)


def node_options(number):
    """The agent's HTTP port is awaited even if it is given. A minimal Ray has none, and says -1."""
    os.environ["RAY_OVERRIDE_NODE_ID_FOR_TESTING"] = node_id = f"{number + 1:02}" * 28
    session = Path(os.environ["RAY_TMPDIR"], "ray/session")
    session.mkdir(parents=True, exist_ok=True)
    (session / f"dashboard_agent_listen_port_{node_id}").write_text("-1")
    return {
        **{f"{name}_port": 7000 + 10 * number + place for place, name in enumerate(PORTS)},
        "session_name": session.name,
        "num_cpus": 1,
        "object_store_memory": 200 << 20,
        "node_ip_address": "127.0.0.1",
        "include_log_monitor": False,
    }


def add_node_without_kvm(nodes):
    """It stays behind in a mount namespace that this process passes through."""
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
    subprocess.check_call(["mount", "--bind", "/dev/null", "/dev/kvm"])
    node = nodes.add_node(**node_options(2), wait=False)
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
    subprocess.check_call(["umount", "/dev/kvm"])
    return node


def summarize(outcomes):
    return [
        {**dataclasses.asdict(each), "error": each.error and type(each.error).__name__}
        for each in outcomes
    ]


def echo(sandbox, number):
    words = sandbox.run(f"echo {number}; cat /proc/sys/kernel/random/uuid").check().stdout.split()
    return *words, os.getpid()


def kill_a_worker_midway(cluster):
    taken, outcomes, lead = [], [], 0

    def numbers():
        for number in range(100):
            taken.append(number)
            yield number

    for outcome in cluster.map(echo, numbers()):
        outcomes.append(outcome)
        lead = max(lead, len(taken) - len(outcomes))
        if len(outcomes) == 30:
            os.kill(outcome.value[2], signal.SIGKILL)
    note("hundred", summarize(outcomes))
    note("lead", lead)


class OddError(Exception):
    """It can be pickled, but not unpickled."""

    def __init__(self, first, second):
        super().__init__(first + second)


def misbehave(_sandbox, how):
    if how == "crash":
        os._exit(1)
    if how == "odd":
        raise OddError(1, 2)
    return (x for x in "unpicklable") if how == "generator" else int(how)


def abandon_a_map(cluster):
    commands = itertools.chain(["true"], itertools.repeat("sleep 9999"))
    for _ in cluster.run(commands, timeout=None, ordered=False):
        break
    with contextlib.redirect_stderr(io.StringIO()) as bar:
        after = list(cluster.run(["echo free"] * 4, progress=True))
    note("after abandoning", [outcome.get().stdout for outcome in after])
    note("bar", bar.getvalue())


def main():
    head = {"include_dashboard": False, "no_monitor": True, "_system_config": PATIENT}
    nodes = Cluster(initialize_head=True, head_node_args={**node_options(0), **head})
    second = nodes.add_node(**node_options(1), wait=False)
    note("without kvm", add_node_without_kvm(nodes).node_id)
    nodes.wait_for_nodes(600)
    ray.init(address=nodes.address, log_to_driver=False)
    warnings.filterwarnings("ignore", "jiffyvm.ray leaves")
    with jiffyvm.ray.Cluster("base", retries=1) as cluster:
        note("unusable", dict(cluster.unusable))
        kill_a_worker_midway(cluster)
        abandon_a_map(cluster)
        note("faults", summarize(cluster.map(misbehave, FAULTS)))
        note("nodes after faults", cluster.nodes)
        note("removed", second.node_id)
        nodes.remove_node(second)
        note("one node", summarize(cluster.map(echo, range(4))))
    note("stored", [path.name for path in Path(os.environ["JIFFY_HOME"]).glob("snapshots/ray*")])
    print(json.dumps(facts), flush=True)
    os._exit(0)  # and with it, everything in its namespace


main()
