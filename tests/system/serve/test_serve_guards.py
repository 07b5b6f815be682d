"""What the server refuses, what it outlasts, and what it tells its operator."""

import gzip
import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from serving import KEY, OTHER_KEY, frame, unframe

pytestmark = [pytest.mark.long, pytest.mark.time_limit(900)]

START = "/process.Process/Start"


@pytest.fixture(scope="module")
def made(server):
    return server.create(timeout=3000)


@pytest.fixture(autouse=True)
def it_goes_on(server, made):
    yield
    assert server.succeeds(made, "true")


def test_a_missing_key_another_tenant_and_a_web_page_get_nothing(server, made):
    one = f"/sandboxes/{made['sandboxID']}"
    for path in "/v2/sandboxes", one, "/metrics", "/snapshots":
        assert server.send("GET", path)[0] == server.api("GET", path, key=KEY[:-1] + "0")[0] == 401
    assert (
        server.send("GET", one, None, {"X-API-Key": KEY, "Origin": "https://page.test"})[0] == 403
    )

    snapshot = server.api("POST", f"{one}/snapshots", {"name": "mine"})[1]["snapshotID"]
    attempts = [("GET", one), ("DELETE", one), ("GET", f"{one}/metrics"), ("PUT", f"{one}/network")]
    attempts += [
        ("POST", f"{one}/{verb}") for verb in ("connect", "pause", "fork", "timeout", "snapshots")
    ]
    attempts += [("DELETE", f"/templates/{snapshot}"), ("GET", "/templates/aliases/mine")]
    assert {server.api(method, path, key=OTHER_KEY)[0] for method, path in attempts} == {404}
    for listing in "/v2/sandboxes", "/snapshots":
        assert server.api("GET", listing, key=OTHER_KEY) == (200, [])
    for template in snapshot, "userland":  # the second is an image that the operator does not offer
        assert server.api("POST", "/sandboxes", {"templateID": template}, OTHER_KEY)[0] == 404

    theirs = server.create(OTHER_KEY)
    for token in "", theirs["envdAccessToken"], made["trafficAccessToken"]:
        assert (
            server.run(made | {"envdAccessToken": token}, "true")[0]["error"]["code"]
            == "unauthenticated"
        )
    visitor = {"E2b-Sandbox-Id": made["sandboxID"], "E2b-Sandbox-Port": "49999"}
    visitor["E2B-Traffic-Access-Token"] = made["trafficAccessToken"]
    assert server.send("POST", "/execute", '{"code": "1"}', visitor)[0] == 401
    assert server.send("GET", "/files?path=/etc/passwd&signature=v1_wrong")[0] == 401
    server.kill(theirs, OTHER_KEY)


@pytest.mark.parametrize(
    ("fields", "status", "phrase"),
    [
        ({"templateID": "../../etc"}, 400, "no template's name"),
        ({"templateID": 5}, 400, "must be text"),
        ({"timeout": 10**9}, 400, "from 0 to 86400"),
        ({"envVars": {"A=B": ""}}, 400, "cannot be the name"),
        ({"metadata": {"a": "b" * 300_000}}, 400, "256 KiB"),
        ({"network": {"allowOut": ["localhost:22"]}}, 403, "operator"),
        ({"network": {"denyOut": ["192.0.2.1"]}}, 501, "single addresses"),
        ({"volumeMounts": [{"name": "/", "path": "/host"}]}, 501, "volumeMounts"),
        ({"memoryMB": 4096}, 501, "build a template"),
        ({"autoPauseMemory": False}, 501, "without the memory"),
    ],
)
def test_a_wrong_or_unsupported_option_is_explained(server, fields, status, phrase):
    got, error = server.api("POST", "/sandboxes", {"templateID": "base"} | fields)
    assert got == error["code"] == status and phrase in error["message"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\0\0\0",
        b"\0\xff\xff\xff\xff",
        b"\0\0\0\0\2{",
        frame([]),
        frame({}, 1),
        frame({}) * 2,
        frame({"process": {"cmd": 5}}),
    ],
)
def test_a_broken_frame_is_refused(server, made, body):
    (last,) = unframe(server.send("POST", START, body, server.into(made))[1])
    assert last["error"]["code"] == "invalid_argument"


def test_a_huge_or_malformed_body_is_refused(server, made):
    upload = server.into(made, "application/octet-stream")
    claim = {"Content-Length": str(1 << 40)}
    assert server.send("POST", "/sandboxes", b"", {"X-API-Key": KEY} | claim)[0] == 413
    assert server.send("POST", "/files?path=big", b"", upload | claim)[0] == 413
    assert server.send("POST", "/sandboxes", iter([b" " * (2 << 20)]), {"X-API-Key": KEY})[0] == 413
    assert server.send("POST", "/sandboxes", b"[" * 100_000, {"X-API-Key": KEY})[0] == 400
    packed = upload | {"Content-Encoding": "gzip"}
    assert server.send("POST", "/files?path=big", gzip.compress(bytes(9 << 20)), packed)[0] == 413
    assert server.send("POST", "/files?path=cut", gzip.compress(b"text")[:-6], packed)[0] == 400
    form = server.into(made, "multipart/form-data; boundary=b")
    assert server.send("POST", "/files?path=cut", b"--b\r\nA: b\r\n\r\nhalf", form)[0] == 400
    assert not server.succeeds(made, "test -e cut")
    assert server.send("GET", "/files?path=/dev/zero", None, upload)[0] == 400
    assert server.api("GET", "/volumes") == (
        501,
        {"code": 501, "message": "Jiffy does not support GET /volumes"},
    )


def test_slow_clients_hold_up_nobody_and_fill_no_memory(server, made):
    def resident():
        with open(f"/proc/{server.process.pid}/statm") as figures:
            return int(figures.read().split()[1]) * 4096

    half = socket.create_connection(("127.0.0.1", server.port))
    half.sendall(b"POST /sandboxes HTTP/1.1\r\nHost: a")
    deaf, before = server.connect(), resident()
    flood = frame({"process": {"cmd": "dd", "args": ["if=/dev/zero", "bs=1M"]}})
    deaf.request("POST", START, flood, server.into(made))
    written = 'grep wchar "/proc/$(pidof dd)/io"'
    wait_until(
        lambda: server.succeeds(made, f'a=$({written}) && sleep 2 && test "$a" = "$({written})"')
    )
    assert resident() - before < 16 << 20
    assert server.succeeds(made, "kill $(pidof dd)")
    deaf.close()
    half.close()


def test_each_key_has_its_quotas(start_server):
    limits = "--max-sandboxes=2", "--max-memory=600M", "--max-stored=1", "--max-lifetime=15m"
    server = start_server("--warm=0", *limits)
    with ThreadPoolExecutor(4) as clients:
        answers = list(
            clients.map(
                lambda _: server.api("POST", "/sandboxes", {"templateID": "base"}), range(4)
            )
        )
    assert sorted(status for status, _ in answers) == [201, 201, 429, 429]
    first, second = (f"/sandboxes/{made['sandboxID']}" for status, made in answers if status == 201)
    server.kill(server.create(OTHER_KEY), OTHER_KEY)
    assert server.api("POST", f"{first}/fork")[1][0]["error"]["code"] == 429
    assert server.api("POST", f"{first}/timeout", {"timeout": 901})[0] == 400
    assert [server.api("POST", f"{each}/pause")[0] for each in (first, first, second)] == [
        204,
        409,
        429,
    ]
    server.create()
    assert server.api("POST", f"{first}/connect")[0] == 429


def test_killing_the_server_loses_no_sandbox_and_leaks_no_vm(operator, start_server):
    server = start_server("--warm=1")
    running, paused, expiring = (server.create(autoPause=pauses) for pauses in (False, False, True))
    boxes = running, paused, expiring
    assert all(server.succeeds(made, "touch /dev/shm/mark") for made in boxes)
    server.api("POST", f"/sandboxes/{paused['sandboxID']}/pause")
    (own,) = (each["labels"] for each in operator.json("stats", running["sandboxID"]))
    mine = f"--filter=label=jiffy-serve={own['jiffy-serve']}"
    wait_until(lambda: len(operator.json("stats", mine)) == 4)
    server.api("POST", f"/sandboxes/{expiring['sandboxID']}/timeout", {"timeout": 5})
    server.process.kill()
    wait_until(lambda: operator.json("stats", expiring["sandboxID"])[0]["hibernated"])

    server.flags = ("--warm=0",)
    server.start()
    assert {each["name"] for each in operator.json("ps", mine)} == {
        made["sandboxID"] for made in boxes
    }
    states = [server.api("GET", f"/sandboxes/{made['sandboxID']}")[1]["state"] for made in boxes]
    assert states == ["running", "paused", "paused"]
    for made in boxes:
        assert server.api("POST", f"/sandboxes/{made['sandboxID']}/connect")[0] in (200, 201)
        assert server.succeeds(made, "test -e /dev/shm/mark")


def test_the_log_and_the_metrics_count_requests_and_hold_no_credential(server, made):
    assert server.send("GET", "/health")[0] == 204
    page = server.send("GET", "/metrics", None, {"Authorization": f"Bearer {KEY}"})[1].decode()
    assert 'jiffy_sandboxes{state="running"} 1.0' in page
    assert 'jiffy_requests_total{service="api",status="201"}' in page
    created = next(line for line in server.log if line.get("status") == 201)
    assert (created["tenant"], created["sandbox"], created["method"]) == (
        "first",
        made["sandboxID"],
        "POST",
    )
    assert KEY not in (everything := json.dumps(server.log)) + page
    assert made["envdAccessToken"] not in everything


@pytest.mark.time_limit(3000)
def test_50_clients_make_500_sandboxes_and_nothing_leaks(operator, start_server):
    server = start_server("--max-sandboxes=50")
    process = f"/proc/{server.process.pid}"

    first = server.create()
    (labels,) = (each["labels"] for each in operator.json("stats", first["sandboxID"]))
    server.kill(first)

    def holdings():
        """Other tests' sandboxes come and go meanwhile."""
        every = operator.json("ps")
        return {
            "ended": [each["name"] for each in every if each["state"] == "ended"],
            "vms": sum(
                each["labels"].get("jiffy-serve") == labels["jiffy-serve"] for each in every
            ),
            "descriptors": len(os.listdir(f"{process}/fd")),
            "threads": len(os.listdir(f"{process}/task")),
        }

    def use(number):
        made = server.create()
        assert server.succeeds(made, f"test ! -e /tmp/mark && echo {number} >/tmp/mark")
        server.kill(made)
        return made["sandboxID"]

    def settled():
        wait_until(
            lambda: b'"warm"} 2.0' in server.send("GET", "/metrics", None, {"X-API-Key": KEY})[1]
        )
        time.sleep(1)
        return holdings()

    before = settled()
    with ThreadPoolExecutor(50) as clients:
        assert len(set(clients.map(use, range(500)))) == 500
    assert settled() == before and server.api("GET", "/v2/sandboxes") == (200, [])


def test_a_resume_that_fails_loses_nothing(operator, server):
    made = server.create()
    one = f"/sandboxes/{made['sandboxID']}"
    assert (
        server.succeeds(made, "touch /dev/shm/mark")
        and server.api("POST", f"{one}/pause")[0] == 204
    )
    state = operator.home / "sandboxes" / made["sandboxID"] / "asleep/state"
    state.rename(state.with_name("aside"))
    assert server.api("POST", f"{one}/connect")[0] == 500
    state.with_name("aside").rename(state)
    assert server.api("POST", f"{one}/connect")[0] == 201
    assert server.succeeds(made, "test -e /dev/shm/mark")
    server.kill(made)


def test_a_create_that_is_sent_twice_makes_one_sandbox(server):
    def create(_):
        headers = {"X-API-Key": KEY, "Idempotency-Key": "once"}
        return json.loads(server.send("POST", "/sandboxes", '{"templateID": "base"}', headers)[1])

    with ThreadPoolExecutor(2) as clients:
        first, second = clients.map(create, range(2))
    assert first == second
    server.kill(first)
