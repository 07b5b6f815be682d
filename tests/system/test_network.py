"""Linux guests on the network. tests/network has the policy's finer points, without a VM."""

import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import PATIENCE, assert_refused, finish, succeeded, wait_until
from kept import Box, stop_all
from world import ECHO_PORT, GATEWAY, GUEST, WEB, content, digest, ip, tap_device

SIZE = 2_000_000


@pytest.fixture(autouse=True)
def stop_sandboxes(jiffy):
    yield
    stop_all(jiffy)


def parse(log):
    return [json.loads(line) for line in log.splitlines()]


def test_without_a_flag_there_is_no_network(base, world):
    result = base.run(f"wget -qO- {WEB}/hello; ip route; cat /sys/class/net/eth0/operstate")
    assert b"Network is unreachable" in result.stderr
    assert result.stdout == b"down\n"
    assert world.http.seen == []


def test_an_ordinary_users_clone_fetches_allowed_names_and_no_others(base, world, folder):
    user = base.sharing_snapshot(folder / "home").as_ordinary_user(userfaultfd=False)
    log = user.home / "log"
    script = (
        f"wget -qO- good.test/bytes/{SIZE} | md5sum; wget -qO- https://good.test/hello;"
        f"wget -qO- {WEB}:8080; wget -qO- --header 'Host: evil.test' good.test; wget evil.test"
    )
    result = user.run(script, "--allow=Good.Test.:80", "--allow=good.test:443", f"--net-log={log}")
    assert result.stdout.decode() == f"{digest(content(SIZE))}  -\nhello\n"
    assert b"policy refused evil.test (not_allowed)" in result.stderr.splitlines()[-1]
    entries = parse(log.read_text())
    assert {(entry["event"], entry["reason"]) for entry in entries if not entry["allowed"]} == {
        ("connect", "not_allowed"),
        ("close", "wrong_name"),
        ("lookup", "not_allowed"),
    }
    assert SIZE < max(entry.get("received", 0) for entry in entries) < SIZE + 1000
    assert {host for host, _ in world.http.seen + world.https.seen} == {"good.test"}


def test_a_helper_whose_library_is_missing_says_so(base, world):
    hide = 'mount --bind /dev/null "$0" && exec "$@"'
    library = "/usr/lib/x86_64-linux-gnu/libslirp.so.0"
    lacking = base.but(wrapper=("unshare", "--mount", "sh", "-c", hide, library))
    assert_refused(lacking.run("true", "--net"), "jiffy-stack", "libslirp0")


def fetch_published(port):
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        connection.sendall(b"GET /hostname HTTP/1.0\r\n\r\n")
        with connection.makefile("rb") as answer:
            return answer.read().partition(b"\r\n\r\n")[2]


def test_a_fork_in_mid_transfer_has_a_network_of_its_own_without_the_ports(base, world):
    parent = Box.start(base, "--allow=good.test", "-p", "8080:80", "--name=parent")
    parent.output(
        f"httpd -h /etc; (wget -qO /got good.test/stalled/{SIZE}; echo $? >/status) &"
        "until [ -s /got ]; do sleep 0.1; done"
    )
    assert fetch_published(8080) == b"jiffy\n"
    assert_refused(base.call("start", *base.source, "-p8080:80"), "127.0.0.1:8080", "in use")
    child = parent.fork()
    world.may_go_on.set()

    outcome = "until [ -s /status ]; do sleep 0.1; done; md5sum </got; cat /status"
    whole, part = digest(b"first\n" + content(SIZE)), digest(b"first\n")
    assert parent.output(outcome, "--timeout=60s") == f"{whole}  -\n0\n"
    again = f"wget -qO- good.test/hello; ! wget -q evil.test && ! nc {GATEWAY} 8080"
    assert child.output(f"{outcome}; {again}", "--timeout=60s") == f"{part}  -\n1\nhello\n"

    ports = {entry["name"]: entry["network"]["ports"] for entry in base.json("ps")}
    published = {"address": "127.0.0.1", "host_port": 8080, "guest_port": 80}
    assert ports == {"parent": [published], child.name: []}
    entries = parse(base.output("logs", "--net", child.name))
    assert {entry["id"] for entry in entries} == {child.name}
    assert "accept" in base.output("logs", "--net", "parent")
    parent.stop()
    with pytest.raises(ConnectionRefusedError):
        fetch_published(8080)


def helper_of(process, name):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    (pid,) = (pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n")
    return int(pid)


def test_a_flood_leaves_the_streams_flowing_and_a_dead_helper_gives_an_error(base, world):
    script = f"probe flood {WEB} 9 & probe flood {GATEWAY} 9 & sleep 1; echo ready; exec cat"
    process = base.run_until_ready(script, "-i", "--net", stdin=subprocess.PIPE)
    for line in (b"one\n", b"two\n", b"three\n"):
        process.stdin.write(line)
        process.stdin.flush()
        assert process.stdout.readline() == line
    os.kill(helper_of(process, "jiffy-gateway"), signal.SIGKILL)
    process.wait(PATIENCE)
    assert_refused(finish(process), "helper jiffy-gateway was killed by signal 9")


def test_no_packet_leaves_before_the_reseed_is_acknowledged(base, world):
    """This monitor hides the acknowledgement, so the guest goes on as if it had been heard."""
    box = Box.start(base)
    box.output(f"probe flood {WEB} {ECHO_PORT}", "-d")
    sending = box.checkpoint("sending")
    box.stop()
    held = sending.with_monitor("no-acknowledgement")
    result = held.run(["true"], "--net", "--start-timeout=5s")
    assert_refused(result, "did not acknowledge its reseed")
    assert world.udp_echo.seen == []

    sending.run_until_ready("echo ready; sleep 1000", "--net")
    wait_until(lambda: world.udp_echo.seen)


@pytest.fixture
def tap(world):
    with tap_device() as name:
        yield f"--tap={name}"


def test_a_tap_device_carries_offloaded_frames_and_has_one_user(base, tap):
    assert_refused(base.run(["true"], "--tap=tap9"), "no network device 'tap9'", "ip tuntap add")
    script = (
        f"wget -qO /data {GATEWAY}:8000/bytes/{SIZE}; md5sum </data >/sum; httpd -h /;"
        "echo ready; sleep 1000"
    )
    process = base.run_until_ready(script, tap)
    counters = json.loads(subprocess.check_output(["ip", "-j", "-s", "link", "show", "tap0"]))
    assert counters[0]["stats64"]["tx"]["packets"] < SIZE / 1500 / 2
    fetch = ["busybox", "wget", "-qO-", f"{GUEST}/sum", f"{GUEST}/data"]
    expected = f"{digest(content(SIZE))}  -\n".encode() + content(SIZE)
    assert subprocess.check_output(fetch, env={"PATH": os.environ["PATH"]}) == expected

    assert_refused(base.run(["true"], tap), "another VM has it")
    ip("link delete tap0")
    process.wait(PATIENCE)
    assert_refused(finish(process), "the TAP device was removed")


@pytest.mark.long
@pytest.mark.time_limit(1800)
def test_fifty_clones_download_at_once(base, world):
    """The server holds all of them in mid-transfer until the last has begun."""
    script = f"wget -qO- good.test/stalled/{SIZE} | {{ read -r first; echo ready; md5sum; }}"
    options = ("--allow=good.test", "--start-timeout=10m")
    clones = [base.run_until_ready(script, *options) for _ in range(50)]
    world.may_go_on.set()
    expected = digest(content(SIZE)) + "  -\n"
    assert [succeeded(finish(clone)) for clone in clones] == [expected] * 50


def test_what_a_command_has_sent_arrives_though_it_has_exited(base, world):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        port = server.getsockname()[1]
        send = f"nc host.jiffy.internal {port} -e head -c {SIZE} /dev/zero"
        process = base.start(
            *base.run_arguments(send, f"--allow=localhost:{port}", "--net-rate=1M")
        )
        with server.accept()[0] as peer, peer.makefile("rb") as stream:
            assert len(stream.read()) == SIZE
    succeeded(finish(process))


@pytest.mark.long
def test_the_idle_limit_spares_a_sandbox_that_is_paused_or_serves_a_port(base, world):
    box = Box.start(base, "-p", "8080:80", "--idle-timeout=8s")
    box.output("httpd -h /etc")
    base.output("pause", box.name)
    time.sleep(10)
    base.output("resume", box.name)
    for _ in range(6):
        assert fetch_published(8080) == b"jiffy\n"
        time.sleep(2)
    wait_until(lambda: box.entry["state"] == "ended")
    assert "idle limit" in box.entry["error"]["message"]
