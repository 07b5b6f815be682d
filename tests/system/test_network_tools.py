"""Debian's own curl, git, pip and iperf3 in a guest, against the servers of tests/network."""

import json
import shutil
import subprocess

import pytest
from harness import ORDINARY_ID, PROGRAMS
from world import GATEWAY, WEB, iperf_server, make_wheel, tap_device

pytestmark = [pytest.mark.second_lane, pytest.mark.long, pytest.mark.time_limit(1800)]


@pytest.fixture(scope="module")
def tools(ordinary, whole_world, workspace):
    """An ordinary user's snapshot, whose set-up has fetched the certificate that it trusts."""
    image = shutil.copy(PROGRAMS / "tools.ext4", workspace)
    ordinary.output("image", "import", "tools", image)
    shutil.copy(whole_world.certificate, whole_world.files)
    setup = "curl -fsSo /trusted.pem http://good.test/certificate.pem"
    return ordinary.create("tools", "--image=tools", "--setup", setup, "--allow=good.test:80")


def test_a_snapshot_keeps_nothing_of_the_network_that_it_was_set_up_with(tools, world):
    assert tools.run_output("cat /sys/class/net/eth0/operstate") == "down\n"


def test_curl_fetches_by_name_and_a_wrong_sni_is_refused(tools, world):
    script = (
        "curl -sS --cacert /trusted.pem http://good.test/hello https://good.test/hello;"
        "curl -sS --cacert /trusted.pem --connect-to ::good.test: https://evil.test/hello"
    )
    result = tools.run(script, "--allow=good.test")
    assert result.stdout == b"hello\nhello\n"
    assert b"policy refused evil.test:443 (wrong_name)" in result.stderr
    assert world.https.seen == [("good.test", "/hello")]


def test_git_clones(tools, world, folder):
    (folder / "README").write_text("cloned\n")
    script = (
        "git init -q && git add README && git -c user.name=a -c user.email=a@good.test commit -qm a"
        ' && git clone -q --bare . "$1" && git -C "$1" update-server-info'
    )
    subprocess.check_call(["sh", "-c", script, "-", world.files / "project.git"], cwd=folder)
    clone = "git clone -q https://good.test/project.git && cat project/README"
    options = ("--allow=good.test:443", "-eGIT_SSL_CAINFO=/trusted.pem")
    assert tools.run_output(clone, *options) == "cloned\n"


def test_pip_installs(tools, world):
    make_wheel(world.files / "simple/answer")
    script = (
        "python3 -m pip install -q --break-system-packages --cert /trusted.pem"
        " -i https://www.good.test/simple answer && python3 -c 'import answer; print(answer.VALUE)'"
    )
    assert tools.run_output(script, "--allow=*.good.test") == "42\n"


def assert_iperf_runs_both_ways(clones, address, option):
    for direction in ([], ["--reverse"]):
        command = ["iperf3", "--json", "--time=2", "--client", address, *direction]
        report = json.loads(clones.run_output(command, option))
        assert report["end"]["sum_received"]["bytes"] > 0


def test_iperf_runs_both_ways_through_the_helpers(tools, world):
    with iperf_server(world.outside):
        assert_iperf_runs_both_ways(tools, WEB, "--net")


def test_iperf_runs_both_ways_through_an_ordinary_users_tap_device(tools, world):
    with tap_device(ORDINARY_ID) as name, iperf_server():
        assert_iperf_runs_both_ways(tools, GATEWAY, f"--tap={name}")
