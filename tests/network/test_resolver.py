"""The gateway's resolver, as dig and glibc use it."""

import socket

import pytest
from world import GATEWAY, WEB, encode_query

TRANSPORTS = ["+notcp", "+noedns", "+tcp"]


def dig(box, *arguments):
    result = box.run("dig", "-r", "+tries=1", "+timeout=60", *arguments)
    assert result.returncode == 0, result
    return result.stdout.decode()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_each_kind_of_record_is_answered(guest, transport):
    box = guest("--allow=*.test")
    expected = {
        ("GOOD.test", "TXT"): '"colour=ok"\n',
        ("good.test", "MX"): "10 mail.good.test.\n",
        ("_db._tcp.good.test", "SRV"): "1 2 7001 www.good.test.\n",
        ("alias.test", "CNAME"): "www.good.test.\n",
        ("alias.test", "A"): f"www.good.test.\n{WEB}\n",
        ("www.good.test", "TXT"): "",
    }
    assert {asked: dig(box, transport, "+short", *asked) for asked in expected} == expected
    assert "NXDOMAIN" in dig(box, transport, "absent.test", "TXT")
    assert "10.9.9.9" not in dig(box, transport, "good.test", "MX")
    assert box.refusals() == set()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_large_answer_arrives_whole(guest, transport):
    box = guest("--allow=large.test")
    texts = dig(box, transport, "+short", "large.test", "TXT").split()
    assert [len(text) for text in texts] == [252] * 24
    assert len(set(dig(box, transport, "+short", "large.test").split())) == 100


def test_glibc_follows_an_alias_and_takes_a_large_answer(guest):
    box = guest("--allow=alias.test", "--allow=large.test")
    first = box.run("getent", "ahostsv4", "alias.test").stdout.decode().split()[:3]
    assert first == [WEB, "STREAM", "www.good.test"]
    assert box.run("getent", "ahostsv4", "large.test").stdout.count(b"STREAM") == 100
    assert box.curl("http://alias.test/hello").stdout == b"hello\n"


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_nothing_leaves_for_a_name_that_is_not_allowed(guest, world, transport):
    box = guest("--allow=good.test", "--allow=localhost:8000")
    for asked in (("evil.test", "TXT"), ("_db._tcp.good.test", "SRV"), ("alias.test", "CNAME")):
        assert "NXDOMAIN" in dig(box, transport, *asked)
    for asked in (
        ("host.jiffy.internal", "TXT"),
        ("good.test", "TYPE4711"),
        ("good.test", "HTTPS"),
    ):
        assert "ANSWER: 0" in dig(box, transport, *asked)
    assert world.resolver.seen == world.tcp_resolver.seen == []


def test_queries_over_tcp_may_come_in_pieces_or_together_but_not_malformed(guest):
    query = encode_query("good.test")
    framed = len(query).to_bytes(2, "big") + query
    with guest("--allow=good.test").connect(GATEWAY, 53) as resolver:
        resolver.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in (framed[:1], framed[1:9], framed[9:] + framed + b"\xff\xff"):
            resolver.sendall(piece)
        assert resolver.makefile("rb").read().count(socket.inet_aton(WEB)) == 2
