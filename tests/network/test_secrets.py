"""Secrets, through the three helpers, with this machine's own kernel and clients as the guest."""

import base64
import contextlib
import gzip
import os
import signal
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from attached import PROGRAMS
from secret_server import OTHER_VALUE, PLACEHOLDER, PORT, VALUE, SecretServer
from world import GATEWAY, PATIENCE, WEB, content, digest

STARS = "*" * len(VALUE)
URL = f"https://good.test:{PORT}"
SECRET = f"--secret=TOKEN@good.test:{PORT}"


@pytest.fixture(scope="module")
def whole_server(whole_world):
    return SecretServer(whole_world)


@pytest.fixture
def server(whole_server, world):
    whole_server.forget()
    return whole_server


@pytest.fixture
def secretive(attach, world):
    def start(*options, trusted=world.certificate):
        variables = {"TOKEN": VALUE, "OTHER": OTHER_VALUE, "SSL_CERT_FILE": trusted}
        return attach(*options, variables=variables).plug_in()

    return start


@pytest.fixture
def box(secretive, server):
    return secretive(SECRET)


def fetch(box, path, *options, url=URL):
    return box.curl("-H", f"Key: <{PLACEHOLDER}>", *options, url + path)


@contextlib.contextmanager
def connect(box, name="good.test"):
    assert box.run("getent", "hosts", "good.test").returncode == 0
    context = ssl.create_default_context(cafile=box.certificates)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with context.wrap_socket(box.connect(WEB, PORT), server_hostname=name) as connection:
        yield connection, connection.makefile("rb")


def converse(box, request, name="good.test"):
    with connect(box, name) as (connection, answers):
        connection.sendall(request.encode())
        return answers.read().decode()


def get(path, *fields, host=f"good.test:{PORT}"):
    return "\r\n".join(
        [f"GET {path} HTTP/1.1", f"Host: {host}", f"Key: {PLACEHOLDER}", *fields, "\r\n"]
    )


def test_the_server_gets_the_value_and_the_guest_and_the_log_never_do(box, server):
    result = fetch(box, f"/echo?key={PLACEHOLDER}", "--include", "-u", f"me:{PLACEHOLDER}")
    ((path, fields, _),) = server.seen
    basic = base64.b64encode(f"me:{VALUE}".encode()).decode()
    assert (fields["Key"], fields["Authorization"]) == (f"<{VALUE}>", f"Basic {basic}")
    assert path == f"/echo?key={PLACEHOLDER}"
    answer = result.stdout.decode()
    assert answer.count(f"<{STARS}>") == 2  # in a header, and in the body
    assert VALUE not in answer and basic not in answer
    requests = box.events("name", "method", "path", "secrets", "allowed", event="request")
    assert requests == [("good.test", "GET", "/echo", ["TOKEN"], True)]
    assert VALUE not in box.text


@pytest.mark.parametrize("rules", [["--allow=evil.test"], ["--net"]])
def test_another_host_at_the_same_address_gets_only_the_placeholder(secretive, server, rules):
    box = secretive(SECRET, f"--secret=OTHER@www.good.test:{PORT}", *rules)
    for name in ("evil.test", "www.good.test", "good.test"):
        assert fetch(box, "/echo", url=f"https://{name}:{PORT}").returncode == 0
    assert server.keys == [f"<{PLACEHOLDER}>", f"<{PLACEHOLDER}>", f"<{VALUE}>"]


def test_a_name_that_was_not_looked_up_at_that_address_gets_only_the_placeholder(secretive, server):
    box = secretive(SECRET, "--net")
    assert fetch(box, "/echo", "--resolve", f"good.test:{PORT}:{WEB}").returncode == 0
    assert server.keys == [f"<{PLACEHOLDER}>"]


def test_plain_http_gets_the_value_only_on_localhost(secretive, server, world):
    box = secretive("--secret=TOKEN@localhost:8001,good.test:8002")
    assert fetch(box, "/echo", url="http://good.test:8002").returncode == 0
    assert (
        f"<{STARS}>".encode() in fetch(box, "/echo", url="http://host.jiffy.internal:8001").stdout
    )
    assert b"Host is not" in fetch(box, "/echo", url=f"http://{GATEWAY}:8001").stdout
    assert server.keys == [f"<{PLACEHOLDER}>", f"<{VALUE}>"]


@pytest.mark.parametrize(("trusted", "name"), [(False, "good.test"), (True, "listed.test")])
def test_a_server_with_a_bad_certificate_gets_nothing(secretive, server, world, trusted, name):
    certificates = world.certificate if trusted else os.devnull
    box = secretive(f"--secret=TOKEN@{name}:{PORT}", trusted=certificates)
    assert b"certificate is not trusted" in fetch(box, "/echo", url=f"https://{name}:{PORT}").stdout
    assert server.seen == []
    assert box.events("reason", "secrets", event="request") == [("bad_certificate", [])]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (get("/", host=f"evil.test:{PORT}"), "wrong_host"),
        (get("/", host="good.test:443"), "wrong_host"),
        (get("/", "Host: evil.test"), "wrong_host"),
        (get("https://evil.test/"), "bad_request"),
        (get("/").replace("GET /", "CONNECT evil.test:443"), "bad_request"),
        (get("/", "Content-Length: 4", "Transfer-Encoding: chunked"), "bad_request"),
        (get("/", "Transfer-Encoding: gzip, chunked"), "bad_request"),
        (get("/", "Authorization: a", "Authorization: b"), "bad_request"),
        (get("/", "A: b\nHost: evil.test"), None),
        (get("/", "A: " + "a" * 50000), "bad_request"),
        ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "bad_request"),
    ],
    ids=range(11),
)
def test_a_request_that_could_reach_another_host_is_refused(box, server, text, reason):
    assert converse(box, text).startswith(("HTTP/1.1 400", "HTTP/1.1 421"))
    assert server.seen == []
    ((logged, hint),) = box.events("reason", "hint", event="request")
    assert hint and logged == (reason or logged)


def test_each_request_on_a_connection_is_checked(box, server):
    answers = converse(box, get("/echo") + get("/echo") + get("/echo", host="evil.test"))
    assert [answers.count(f"HTTP/1.1 {status}") for status in (200, 421)] == [2, 1]
    assert server.keys == [VALUE] * 2
    assert len({port for _, _, port in server.seen}) == 1


def test_a_stream_arrives_line_by_line_and_is_blotted_across_its_pieces(box, server):
    with connect(box) as (connection, answers):
        connection.sendall(get("/stream", "Connection: close").encode())
        assert any(line == b"data: first\n" for line in answers)
        server.may_go_on.set()
        rest = answers.read()
    assert rest.endswith(b"0\r\n\r\n")
    assert b"".join(rest.split(b"\r\n")[2::2]) == f"data: {STARS}\n".encode()


def test_a_value_that_holds_another_is_blotted_whole(attach, world, server):
    variables = {"PART": VALUE[:6], "TOKEN": VALUE, "SSL_CERT_FILE": world.certificate}
    box = attach(f"--secret=PART@good.test:{PORT}", SECRET, variables=variables).plug_in()
    server.may_go_on.set()
    for path in ("/echo", "/stream"):
        answer = fetch(box, path, "--include").stdout.decode()
        assert f"<{STARS}>" in answer and VALUE[6:] not in answer


def test_a_request_arrives_though_the_guest_has_not_waited(box, server):
    with connect(box) as (connection, answers):
        connection.sendall(get("/echo").encode())
        answers.close()
    deadline = time.monotonic() + PATIENCE
    while server.keys != [VALUE]:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_value_cannot_come_back_compressed(box, server):
    assert STARS.encode() in fetch(box, "/gzip-if-asked", "--compressed").stdout
    answer = fetch(box, "/gzip").stdout
    assert b"compressed" in answer
    with pytest.raises(gzip.BadGzipFile):
        gzip.decompress(answer)


@pytest.mark.parametrize("framing", [[], ["-H", "Transfer-Encoding: chunked"], ["--http1.0"]])
def test_large_bodies_pass_whole_both_ways(box, server, framing):
    data = content(5 << 20)
    assert box.curl(
        *framing, "--data-binary", "@-", f"{URL}/", feed=data
    ).stdout.decode() == digest(data)
    for path in ("/bytes/", "/unframed/"):
        result = box.curl(*framing[:1] * (len(framing) == 1), f"{URL}{path}{len(data)}")
        assert (result.returncode, digest(result.stdout)) == (0, digest(data))
    assert b"Content-Length" in box.curl("--head", f"{URL}/", f"{URL}/").stdout


def test_a_response_that_is_cut_is_no_success(box, server):
    assert box.curl(f"{URL}/cut").returncode != 0


def test_bytes_that_are_no_tls_and_a_stalled_reader_hold_up_nobody(box, server):
    with connect(box) as (stalled, _), connect(box) as (garbled, _):
        stalled.sendall(get(f"/bytes/{30 << 20}").encode())
        socket.socket.sendall(garbled, content(5000))
        with ThreadPoolExecutor(10) as pool:
            results = list(pool.map(lambda _: fetch(box, "/echo"), range(10)))
        assert [each.stderr for each in results if STARS.encode() not in each.stdout] == []
        assert server.keys.count(f"<{VALUE}>") == 10


def test_the_proxy_has_no_network_and_its_end_ends_the_others(box, server):
    assert len((box.proxy / "net/dev").read_text().splitlines()) == 3  # two headings, and lo
    os.kill(int(box.proxy.name), signal.SIGKILL)
    box.wire.wait(PATIENCE)
    box.finish()
    assert "jiffy-proxy was killed by signal 9" in box.ending


@pytest.mark.parametrize(
    ("option", "value", "phrase"),
    [
        (f"{VALUE}@good.test", VALUE, "without a $"),
        (f"TOKEN={VALUE}@good.test", VALUE, "NAME@HOST"),
        ("UNSET@good.test", VALUE, "UNSET"),
        ("TOKEN", VALUE, "NAME@HOST"),
        ("TOKEN@good.test", f"{VALUE}\r\n", "line ending"),
        ("TOKEN@good.test", f"{VALUE} ", "with a space"),
        ("TOKEN@good.test", "", "needs a value"),
        ("TOKEN@*", VALUE, "goes to a name"),
        ("TOKEN@*.com", VALUE, "anybody"),
        ("TOKEN@192.0.2.1", VALUE, "goes to a name"),
        ("TOKEN@good.test:80", VALUE, "without TLS"),
        ("TOKEN@localhost", VALUE, "add its port"),
        ("TOKEN@https://good.test/v1", VALUE, "write 'good.test:443'"),
    ],
    ids=range(13),
)
def test_a_mistake_is_named_and_the_value_is_not(option, value, phrase):
    command = [PROGRAMS / "attach", "0", "--secret", option]
    result = subprocess.run(command, env={"TOKEN": value}, capture_output=True, text=True)
    assert result.returncode != 0
    assert phrase in result.stderr and VALUE not in result.stderr
