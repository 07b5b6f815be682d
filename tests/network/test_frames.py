"""Frames that no ordinary guest sends, written straight to the link."""

import random
import socket
import struct
from pathlib import Path

import pytest
from world import ECHO_PORT, GATEWAY, GUEST, WEB, encode_query

ICMP, TCP, UDP, GRE = 1, 6, 17, 47
MORE_FRAGMENTS = 0x2000
IP_START = 12 + 14
MIB = 1 << 20


def frame(payload, protocol=UDP, source=GUEST, to=WEB, fragment=0, options=b"", kind=0x800):
    size = 20 + len(options)
    header = struct.pack(
        "!BxHHHBBH", 64 + size // 4, size + len(payload), 1, fragment, 64, protocol, 0
    )
    addresses = socket.inet_aton(source) + socket.inet_aton(to)
    return bytes(24) + struct.pack("!H", kind) + header + addresses + options + payload


def datagram(data, port=ECHO_PORT, own_port=4000):
    return struct.pack("!4H", own_port, port, 8 + len(data), 0) + data


def syn(own_port=4000, offset=5):
    return struct.pack("!HHIIBBHHH", own_port, ECHO_PORT, 1, 0, offset << 4, 2, 65535, 0, 0)


def await_echo(box, word):
    """Returns the frames that came before it. All that was sent earlier has been dealt with."""
    box.link.send(frame(datagram(word)))
    earlier = []
    while not (received := box.link.recv(1 << 17)).endswith(word):
        earlier.append(received)
    return earlier


REFUSED = {
    "a forged source": (frame(datagram(b"x"), source="192.0.2.99"), "192.0.2.99", "forged_source"),
    "a forged SYN": (frame(syn(), TCP, source=GATEWAY), GATEWAY, "forged_source"),
    "a first fragment": (frame(datagram(bytes(16)), fragment=MORE_FRAGMENTS), WEB, "fragment"),
    "a later fragment": (frame(bytes(16), fragment=3), WEB, "fragment"),
    "a fragment of a SYN": (frame(syn(), TCP, fragment=MORE_FRAGMENTS), WEB, "fragment"),
    "a source route": (frame(datagram(b"x"), options=b"\x83\7\4" + bytes(5)), WEB, "malformed"),
    "IPv6": (frame(bytes(40), kind=0x86DD), None, "not_ipv4"),
    "a VLAN tag": (frame(datagram(b"x"), kind=0x8100), None, "not_ipv4"),
    "a tunnel": (frame(bytes(20), GRE), WEB, "not_tcp_or_udp"),
    "a ping": (frame(b"\x08" + bytes(15), ICMP), WEB, "not_tcp_or_udp"),
    "loopback": (frame(syn(), TCP, to="127.0.0.1"), "127.0.0.1", "closed_range"),
    "a broadcast": (frame(datagram(b"x"), to="255.255.255.255"), "255.255.255.255", "closed_range"),
    "a truncated packet": (frame(datagram(bytes(50)))[:-1], WEB, "malformed"),
    "a wrong UDP length": (frame(datagram(bytes(50))[:-1]), WEB, "malformed"),
    "a long TCP header": (frame(syn(offset=15), TCP), WEB, "malformed"),
    "a runt": (bytes(20), None, "malformed"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_is_refused_and_logged(attach, world, case):
    sent, address, reason = REFUSED[case]
    box = attach("--net")
    box.link.send(sent)
    answers = await_echo(box, b"control")
    assert world.udp_echo.seen == [b"control"]
    assert box.refusals() == {("packet", address, reason)}
    assert box.events("protocol", event="connect") == [("udp",)]

    is_told = case in ("a first fragment", "a fragment of a SYN", "a tunnel", "a ping", "loopback")
    assert [answer[IP_START + 20 : IP_START + 22] for answer in answers] == [b"\3\15"] * is_told


def anonymous_memory(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) << 10


def test_a_flood_that_is_never_read_grows_neither_helper_nor_the_log(attach):
    box = attach("--allow", f"{WEB}:{ECHO_PORT}")
    chance = random.Random(1)
    kinds = [
        lambda port: frame(syn(port), TCP),
        lambda port: frame(syn(port), TCP, to="192.0.2.11"),
        lambda port: frame(datagram(bytes(1400), own_port=port % 100)),
        lambda port: frame(datagram(encode_query(f"{port}.test"), 53), to=GATEWAY),
        lambda _: frame(chance.randbytes(60), chance.choice([ICMP, TCP, UDP])),
    ]

    def flood(count, among):
        for _ in range(count):
            box.link.send(chance.choice(among)(chance.randrange(1 << 16)))
        return [anonymous_memory(pid) for pid in (box.gateway, box.stack)]

    flood(70_000, kinds[1:2])  # their resets fill the queue to the guest
    early, late = flood(10_000, kinds), flood(60_000, kinds)
    assert all(after - before < 6 * MIB for before, after in zip(early, late, strict=True))
    assert sum(late) < 32 * MIB

    log = box.finish()
    assert "helper ended" in box.ending
    assert sum(entry.get("count", 0) for entry in log) > 50_000
    assert sum("reason" in entry for entry in log) < 3000


def test_segments_behind_a_gap_do_not_pile_up(attach):
    box = attach("--net")
    box.link.send(frame(syn(), TCP))
    (theirs,) = struct.unpack_from("!I", box.link.recv(1000), IP_START + 24)
    for number in range(2000):
        header = struct.pack(
            "!HHIIBBHHH", 4000, ECHO_PORT, 10 + 2 * number, theirs + 1, 80, 16, 65535, 0, 0
        )
        box.link.send(frame(header + b"x", TCP))
    await_echo(box, b"control")
    assert anonymous_memory(box.stack) < 3 * MIB


def test_the_library_gives_the_newest_whole_lines_of_a_long_log(attach, tmp_path):
    box = attach("--net", f"--net-log={tmp_path}/log")
    for number in range(5000):
        name = f"{number}.{'.'.join(['x' * 60] * 3)}"
        box.link.send(frame(datagram(encode_query(name, kind=28), 53), to=GATEWAY))
        box.link.recv(1000)
    log, whole = box.finish(), (tmp_path / "log").read_text()
    assert whole.count("\n") == 5000 > len(log)
    assert whole.endswith("\n" + box.text)
    assert MIB - 2 * 4096 < len(box.text) <= MIB  # less room for a line, and part of another
