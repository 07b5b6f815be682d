"""jiffyvm.ray on a real local cluster, with real guests. ray_scenario.py does the driving."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytestmark = [pytest.mark.long, pytest.mark.time_limit(3000)]

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps it to 127.0.0.1, on Linux too
    "RAY_raylet_start_wait_time_s": "600",
    "RAY_py_gcs_connect_timeout_s": "600",
    "RAY_gcs_server_request_timeout_seconds": "600",
}


@pytest.fixture(scope="module")
def facts(base):
    apart = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    script = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    scenario = [sys.executable, Path(__file__).with_name("ray_scenario.py")]
    with tempfile.TemporaryDirectory() as folder:
        environment = {**base.environment, **SETTINGS, "HOME": folder, "RAY_TMPDIR": folder}
        output = subprocess.check_output([*apart, *script, *scenario], env=environment)
    return json.loads(output.splitlines()[-1])


def test_a_node_without_kvm_is_left_out_with_the_reason(facts):
    ((node, reason),) = facts["unusable"].items()
    assert node == facts["without kvm"] and "/dev/kvm" in reason
    assert node not in {outcome["node"] for outcome in facts["hundred"]}


def test_a_hundred_calls_all_succeed_in_their_own_vms_although_a_worker_is_killed(facts):
    outcomes = facts["hundred"]
    assert [(each["index"], each["error"]) for each in outcomes] == [(n, None) for n in range(100)]
    echoes, identities, workers = zip(*(each["value"] for each in outcomes), strict=True)
    assert echoes == tuple(map(str, range(100)))
    assert len(set(identities)) == 100
    assert len({each["node"] for each in outcomes}) == 2 <= len(set(workers))
    assert max(each["attempts"] for each in outcomes) == 2


def test_items_are_taken_only_as_fast_as_outcomes(facts):
    assert 0 < facts["lead"] <= 8


def test_an_abandoned_map_frees_its_workers_and_the_bar_counts(facts):
    assert facts["after abandoning"] == ["free\n"] * 4
    assert "4/4" in facts["bar"]


def test_each_kind_of_failure_is_reported_for_its_own_item(facts):
    errors = [None, "ValueError", "TransferError", "TransferError", "LostError", None]
    assert [each["error"] for each in facts["faults"]] == errors
    assert [each["value"] for each in facts["faults"]] == [1, None, None, None, None, 5]
    assert [each["attempts"] for each in facts["faults"][:5]] == [1, 1, 1, 1, 2]
    assert len(facts["nodes after faults"]) == 2


def test_work_moves_off_a_node_that_has_gone_and_nothing_stays_stored(facts):
    assert [each["error"] for each in facts["one node"]] == [None] * 4
    assert facts["removed"] not in {each["node"] for each in facts["one node"]}
    assert facts["stored"] == []
