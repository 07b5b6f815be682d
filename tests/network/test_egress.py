"""What a guest reaches, and what it does not."""

import socket
import struct

import pytest
from world import (
    ECHO_PORT,
    GATEWAY,
    HOST,
    OTHER_RESOLVER,
    WEB,
    content,
    digest,
    encode_query,
)

NO_SUCH_HOST, CANNOT_CONNECT = 6, 7  # curl's exit statuses
SIZE = 3_000_000
UDP = socket.SOCK_DGRAM


def look_up(box, name, kind=1, labels=None):
    """The answer's code, and its addresses."""
    query = encode_query(name, kind, labels)
    with box.connect(GATEWAY, 53, UDP) as resolver:
        resolver.send(query)
        answer = resolver.recv(512)
    assert (answer[:2], answer[12 : len(query)]) == (query[:2], query[12:])
    records = struct.iter_unpack("12x4s", answer[len(query) :])
    return answer[3] & 15, [socket.inet_ntoa(address) for (address,) in records]


def request(host, path="/hello"):
    return f"GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("option", ["--net", "--allow=good.test", "--allow=*.test"])
def test_an_allowed_name_is_fetched_and_posted_to(guest, option, scheme):
    box = guest(option)
    assert box.curl(f"{scheme}://good.test/bytes/{SIZE}").stdout == content(SIZE)
    for framing in (["--data-binary", "@-"], ["-XPOST", "-T-"]):
        posted = box.curl(*framing, f"{scheme}://good.test/", feed=content(SIZE))
        assert posted.stdout.decode() == digest(content(SIZE))
    assert box.refusals() == set()


def test_the_log_has_each_look_up_and_connection_with_its_bytes(guest, tmp_path):
    box = guest("--allow=good.test:7", f"--net-log={tmp_path}/log")
    assert look_up(box, "good.test") == (0, [WEB])
    with box.connect(WEB, ECHO_PORT) as echo:
        echo.sendall(b"\0" * 1000)
        assert len(echo.recv(1000, socket.MSG_WAITALL)) == 1000
        log = box.finish()  # with the connection still open

    ends = {"protocol": "tcp", "name": "good.test", "address": WEB, "port": ECHO_PORT}
    assert (tmp_path / "log").read_text() == box.text
    assert all(entry.pop("time").endswith("Z") and entry.pop("id") == "box" for entry in log)
    assert log[-1].pop("duration_ms") >= 0
    assert log[-1].pop("error") == "ECONNRESET"
    assert log == [
        {"event": "lookup", "allowed": True, "name": "good.test", "type": "A", "addresses": [WEB]},
        {"event": "connect", "allowed": True, **ends},
        {"event": "close", "allowed": True, **ends, "sent": 1000, "received": 1000},
    ]


def test_a_name_that_is_not_allowed_is_not_even_looked_up(guest, world):
    box = guest("--allow=good.test", "--allow=*.wild.test")
    names = ["evil.test", "secret.good.test", "notgood.test", "wild.test"]
    assert [box.curl(f"http://{name}/").returncode for name in names] == [NO_SUCH_HOST] * 4
    assert world.resolver.seen == []
    assert box.refusals() == {("lookup", name, "not_allowed") for name in names}


def test_a_look_up_carries_nothing_out_but_the_name(guest, world):
    box = guest("--allow=good.test")
    assert look_up(box, "GoOd.TeSt") == (0, [WEB])
    assert look_up(box, "good.test", kind=28) == (0, [])
    assert look_up(box, "", labels=[b"good.test"]) == (3, [])
    assert world.resolver.seen == [("good.test", 1)]


def test_names_come_from_the_hosts_file_too_and_are_never_completed(guest, world):
    box = guest("--net")
    assert look_up(box, "listed.test") == (0, [WEB])
    assert look_up(box, "note") == (3, [])
    assert world.resolver.seen == [("note", 1)]


def test_a_direct_address_is_refused(guest, world):
    box = guest("--allow=good.test")
    assert box.curl("--resolve", f"good.test:80:{WEB}", "good.test").returncode == CANNOT_CONNECT
    assert world.http.seen == []
    assert box.refusals() == {("connect", WEB, "not_allowed")}


def test_a_rule_with_a_port_opens_no_other(guest):
    box = guest("--allow=good.test:443")
    assert box.curl("https://good.test/hello").stdout == b"hello\n"
    assert box.curl("http://good.test/hello").returncode == CANNOT_CONNECT
    assert box.refusals() == {("connect", "good.test", "not_allowed")}


def test_a_range_opens_its_addresses_to_any_protocol_but_answers_no_name(guest):
    box = guest("--allow=192.0.2.0/24")
    assert box.curl(f"http://{WEB}/hello").stdout == b"hello\n"
    with box.connect(WEB, ECHO_PORT, UDP) as echo:
        echo.send(b"ping")
        assert echo.recv(100) == b"ping"
    assert box.refusals() == set()
    assert look_up(guest("--allow=192.0.2.0/24"), "good.test") == (3, [])


def test_another_resolver_is_refused_at_once(guest, world):
    box = guest("--allow=good.test")
    with box.connect(OTHER_RESOLVER, 53, UDP) as other, pytest.raises(ConnectionRefusedError):
        other.send(encode_query("good.test"))
        other.recv(512)
    with pytest.raises(ConnectionRefusedError):
        box.connect(OTHER_RESOLVER, 53)
    assert world.other_resolver.seen == []
    assert box.events("protocol", "address", "port", reason="not_allowed") == [
        ("udp", OTHER_RESOLVER, 53),
        ("tcp", OTHER_RESOLVER, 53),
    ]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_shared_address_opens_no_other_name(guest, world, scheme):
    box = guest("--allow=good.test")
    result = box.curl("--connect-to", "::good.test:", f"{scheme}://evil.test/hello")
    assert b"reset by peer" in result.stderr
    assert box.curl(f"{scheme}://{WEB}/hello").returncode != 0
    assert world.http.seen == world.https.seen == []
    without_name = ("close", WEB, "wrong_name") if scheme == "http" else None
    assert box.refusals() == {
        ("close", "evil.test", "wrong_name"),
        without_name or ("close", "good.test", "no_name"),
    }
    assert box.events("sent", event="close") == [(0,), (0,)]


def test_each_request_on_a_connection_is_checked(guest, world):
    box = guest("--allow=good.test")
    look_up(box, "good.test")
    with box.connect(WEB, 80) as web, web.makefile("rb") as answers:
        web.sendall(request("good.test"))
        assert b"hello\n" in iter(answers.readline, b"")
        web.sendall(request("evil.test"))
        with pytest.raises(ConnectionResetError):
            answers.read()
    assert world.http.seen == [("good.test", "/hello")]


def test_a_connection_goes_on_after_a_stray_line_and_after_a_declined_body(guest, world):
    box = guest("--allow=good.test")
    look_up(box, "good.test")
    head = b"POST /private HTTP/1.1\r\nHost: good.test\r\nContent-Length: 20\r\n"
    with box.connect(WEB, 80) as web, web.makefile("rb") as answers:
        web.sendall(head + b"\r\n" + bytes(20) + b"\r\n")
        assert b"\r\n" in iter(answers.readline, b"")
        assert answers.read(32).decode() == digest(bytes(20))
        web.sendall(head + b"Expect: 100-continue\r\n\r\n")
        assert b" 401 " in answers.readline()
        assert b"\r\n" in iter(answers.readline, b"")
        web.sendall(head + b"Authorization: x\r\n\r\n" + b"x" * 20)
        assert b"\r\n" in iter(answers.readline, b"")
        assert answers.read(32).decode() == digest(b"x" * 20)
    assert box.refusals() == set()


@pytest.mark.parametrize(
    ("options", "start"),
    [
        (["--http2-prior-knowledge", "http://good.test:7/"], b"PRI * HTTP/2.0"),
        (["--proxy", "good.test:7", "https://elsewhere.example/"], b"CONNECT elsewhere.example"),
        (["--proxy", "good.test:7", "http://elsewhere.example/"], b"GET http://elsewhere.example"),
    ],
)
def test_a_named_port_takes_plain_http_2_and_a_proxy(guest, world, options, start):
    box = guest("--allow=good.test:7")
    box.curl("--max-time", "1", *options)
    assert b"".join(world.echo.seen).startswith(start)


def test_a_refusal_says_what_to_change(guest):
    box = guest("--allow=good.test", "--allow=private.test")
    for url in ("evil.test", "private.test", f"{OTHER_RESOLVER}:81", f"{GATEWAY}:8000"):
        box.curl(url)
    box.curl("--proxy", "good.test:7", "https://elsewhere.example/")
    box.curl("--http2-prior-knowledge", "good.test")
    hints = dict.fromkeys(hint.split("add ")[1] for (hint,) in box.events("hint", allowed=False))
    assert [hint.removeprefix("--allow ") for hint in hints] == [
        *("evil.test", "10.1.2.3", f"{OTHER_RESOLVER}:81", "127.0.0.1:8000"),
        *("good.test:7", f"{WEB}:80"),
    ]


def test_another_protocol_needs_its_port_named(guest):
    for rule, expected in (("good.test:7", b"SSH-2.0-x\r\n"), ("good.test", None)):
        box = guest("--allow", rule)
        look_up(box, "good.test")
        with box.connect(WEB, ECHO_PORT) as echo:
            echo.sendall(b"SSH-2.0-x\r\n")
            try:
                assert echo.recv(100) == expected
            except ConnectionResetError:
                assert box.refusals() == {("close", "good.test", "not_web")}
                assert expected is None


@pytest.mark.parametrize("option", ["--net", "--allow=*.test"])
def test_a_name_that_resolves_to_a_closed_range_stays_closed(guest, option):
    box = guest(option)
    assert look_up(box, "private.test") == look_up(box, "own.test") == (3, [])
    assert look_up(box, "mixed.test") == (0, [WEB])
    assert box.events("name", "addresses", reason="closed_range") == [
        ("private.test", ["10.1.2.3"]),
        ("own.test", [HOST]),
    ]


@pytest.mark.parametrize("option", ["--net", "--allow=0.0.0.0/0"])
def test_the_host_itself_is_closed(guest, world, option):
    box = guest(option)
    for address in (HOST, GATEWAY):
        assert box.curl(f"http://{address}:8000/hello").returncode == CANNOT_CONNECT
    assert box.curl("http://host.jiffy.internal:8000/hello").returncode == NO_SUCH_HOST
    assert world.on_host.seen == []
    assert box.events("address", reason="closed_range") == [(HOST,), ("127.0.0.1",)]


def test_the_host_opens_where_it_is_named(guest):
    box = guest("--allow=localhost:8000", f"--allow={HOST}:8000")
    for host in (HOST, "host.jiffy.internal"):
        assert box.curl(f"http://{host}:8000/hello").stdout == b"hello\n"
    assert box.curl("http://host.jiffy.internal:8001/").returncode == CANNOT_CONNECT
    assert box.refusals() == {("connect", "host.jiffy.internal", "closed_range")}


def test_names_from_the_guest_stay_text(guest):
    box = guest("--allow=good.test")
    look_up(box, "", labels=[b'"}\n{"allowed":true,\\\x1b[2J\xff\0', "\u202e".encode()])
    look_up(box, "", labels=[b"\x01" * 63] * 3)
    look_up(box, "good.test")
    with box.connect(WEB, 80) as web, pytest.raises(ConnectionResetError):
        web.sendall(request('"\\' * 500))
        web.recv(1)
    names = [name for (name,) in box.events("name", allowed=False)]
    assert names[0] == r'"}\x0a{"allowed":true,\\x1b[2J\xff\x00.\xe2\x80\xae'
    assert (names[1][:8], names[2]) == (r"\x01\x01", '"\\' * 127)
    assert all(line.isascii() and line.isprintable() for line in box.text.splitlines())
