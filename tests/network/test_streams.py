"""How connections behave once they are allowed, and their limits."""

import contextlib
import os
import signal
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from attached import Attached
from world import ECHO_PORT, GATEWAY, HOST, PATIENCE, WEB, content, inside

PORT = 9000
SEND_WINDOW_OFFSET = 228  # of tcpi_snd_wnd in struct tcp_info
UNACKNOWLEDGED_END = (4, 9)  # FIN_WAIT1 and LAST_ACK
RESET = (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def read_all(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


def echo(connection, data):
    def send():
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)

    sender = threading.Thread(target=send)
    sender.start()
    with connection:
        received = read_all(connection)
        sender.join()
    return received


@pytest.fixture
def pair(guest, world):
    """The guest's end of a connection, and the server's."""
    box = guest("--net")
    with inside(world.outside):
        server = socket.create_server((WEB, PORT))
    with server, box.connect(WEB, PORT) as client, server.accept()[0] as peer:
        peer.settimeout(PATIENCE)
        yield client, peer


def test_what_a_guest_loses_is_sent_again_although_it_was_acknowledged_in_its_name(world):
    network = Attached(world, ["--net"]).plug_in("23")
    try:
        assert network.curl(f"http://{WEB}/bytes/2000000").stdout == content(2_000_000)
    finally:
        network.finish()


def test_a_guest_may_have_more_than_64_kib_on_its_way(pair):
    pair[0].sendall(b"x")
    assert pair[1].recv(1) == b"x"
    pair[1].sendall(b"y")
    assert pair[0].recv(1) == b"y"
    state = pair[0].getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, SEND_WINDOW_OFFSET + 4)
    assert struct.unpack_from("I", state, SEND_WINDOW_OFFSET)[0] > 192 << 10


def test_a_guest_without_window_scaling_is_served_too(guest):
    box = guest("--net")
    with inside(box.namespace):
        Path("/proc/sys/net/ipv4/tcp_window_scaling").write_text("0")
    assert echo(box.connect(WEB, ECHO_PORT), content(3_000_000)) == content(3_000_000)


def test_fifty_connections_at_once_each_carry_their_own_bytes(guest):
    box = guest("--net")
    sizes = range(1_000_000, 1_000_050)
    connections = [box.connect(WEB, ECHO_PORT) for _ in sizes]
    with ThreadPoolExecutor(len(sizes)) as pool:
        assert list(pool.map(echo, connections, map(content, sizes))) == list(map(content, sizes))


@pytest.mark.parametrize("first", [0, 1])
def test_either_side_can_end_first_and_still_read(pair, first):
    pair[first].sendall(b"last words")
    pair[first].shutdown(socket.SHUT_WR)
    assert read_all(pair[1 - first]) == b"last words"
    pair[1 - first].sendall(content(100_000))
    pair[1 - first].close()
    assert read_all(pair[first]) == content(100_000)


@pytest.mark.parametrize("resetting", [0, 1])
@pytest.mark.parametrize("other_has_ended", [False, True])
def test_a_reset_does_not_pass_for_an_end(pair, resetting, other_has_ended):
    other = pair[1 - resetting]
    if other_has_ended:
        other.shutdown(socket.SHUT_WR)
        assert pair[resetting].recv(1) == b""
    pair[resetting].setsockopt(*RESET)
    pair[resetting].close()
    with pytest.raises(ConnectionResetError):
        other.recv(1)


@pytest.mark.parametrize("peer_ends", ["first", "last"])
def test_what_the_guest_sent_outlasts_both_ends_of_a_slow_connection(guest, world, peer_ends):
    box, data = guest("--net", "--net-rate=300K"), content(450_000)
    with inside(world.outside):
        server = socket.create_server((WEB, PORT))
    with server, box.connect(WEB, PORT) as client, server.accept()[0] as peer:
        if peer_ends == "first":
            peer.shutdown(socket.SHUT_WR)
            assert client.recv(1) == b""
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        while client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] in UNACKNOWLEDGED_END:
            time.sleep(0.01)
        if peer_ends == "last":
            peer.shutdown(socket.SHUT_WR)
        assert read_all(peer) == data


def test_connections_that_the_server_closes_leave_nothing_behind(guest, world):
    box = guest("--net", "--net-connections=4")
    with inside(world.outside):
        server = socket.create_server((WEB, PORT))
    with server:
        for _ in range(1000):
            with box.connect(WEB, PORT) as client:
                server.accept()[0].close()
                assert client.recv(1) == b""
    assert box.refusals() == set()


def test_a_datagram_larger_than_a_frame_reaches_the_guest(guest, world):
    box = guest("--net")
    with inside(world.outside):
        server = socket.socket(type=socket.SOCK_DGRAM)
    with server, box.connect(WEB, PORT, socket.SOCK_DGRAM) as client:
        server.bind((WEB, PORT))
        client.send(b"")
        _, address = server.recvfrom(1)
        for size in (0, 1472, 1473, 65507):
            server.sendto(content(size), address)
            assert client.recv(1 << 16) == content(size)


def test_a_side_that_does_not_read_holds_the_other_up_and_loses_nothing(pair):
    for sender, receiver in (pair, reversed(pair)):
        data, sent = memoryview(content(64 << 20)), 0
        sender.settimeout(0.3)
        with pytest.raises(TimeoutError):
            while sent < len(data):
                sent += sender.send(data[sent:])
        sender.settimeout(PATIENCE)
        with receiver.makefile("rb") as stream:
            assert stream.read(sent) == data[:sent]


def test_a_closed_port_is_refused_and_logged_as_the_servers_doing(guest):
    box = guest("--net")
    with pytest.raises(ConnectionRefusedError):
        box.connect(WEB, 1)
    assert box.events("allowed", "error", event="close") == [(True, "ECONNREFUSED")]


def test_one_connection_too_many_is_refused_until_another_ends(guest):
    box = guest("--net", "--net-connections=3")
    connections = [box.connect(WEB, ECHO_PORT) for _ in range(3)]
    with pytest.raises(ConnectionRefusedError):
        box.connect(WEB, ECHO_PORT)
    assert echo(connections.pop(), b"x") == b"x"
    assert echo(box.connect(WEB, ECHO_PORT), b"y") == b"y"
    assert box.refusals() == {("connect", WEB, "too_many_connections")}


def test_one_flow_too_many_ends_the_oldest(guest):
    box = guest("--net", "--net-connections=2")
    with contextlib.ExitStack() as held:
        for size in (1, 2, 3):
            flow = held.enter_context(box.connect(WEB, ECHO_PORT, socket.SOCK_DGRAM))
            flow.send(bytes(size))
            assert flow.recv(10) == bytes(size)
    assert box.events("event", "sent")[3] == ("close", 1)


@pytest.mark.parametrize("direction", ["in", "out"])
def test_the_rate_holds_for_all_connections_together(guest, direction):
    box, size = guest("--net", "--net-rate=500K"), 256 << 10
    arguments = [f"{WEB}/bytes/{size}"] if direction == "in" else ["--data-binary", "@-", WEB]
    began = time.monotonic()
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: box.curl(*arguments, feed=bytes(size)), range(2)))
    assert time.monotonic() - began > 0.9  # all but the first tenth of a second
    assert [result.returncode for result in results] == [0, 0]


def test_a_published_port_is_on_loopback_and_gives_no_way_out(guest):
    box = guest("-p", "80", "-p", "0.0.0.0::81")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((HOST, box.ports[0]))
    for port, host_port, address, seen in (
        (80, box.ports[0], "127.0.0.1", GATEWAY),
        (81, box.ports[1], HOST, HOST),
    ):
        with box.open_socket() as server:
            server.bind(("", port))
            server.listen()
            with socket.create_connection((address, host_port), PATIENCE) as client:
                accepted, (peer, _) = server.accept()
                client.sendall(b"in")
                client.shutdown(socket.SHUT_WR)
                assert (peer, echo(accepted, b"out"), read_all(client)) == (seen, b"in", b"out")
    with pytest.raises(ConnectionRefusedError):
        box.connect(WEB, 80)
    assert box.events("guest_port", event="accept") == [(80,), (81,)]
    assert sorted(box.events("sent", "received", event="close")) == [(3, 2), (3, 2)]


def test_the_most_ports_can_be_published_beside_a_log(attach, tmp_path):
    assert len(set(attach(*["-p80"] * 16, f"--net-log={tmp_path}/log").ports)) == 16


def test_a_published_port_with_no_server_ends_the_connection(guest):
    box = guest("-p", "80")
    with (
        contextlib.suppress(ConnectionResetError),  # which may come before connect has returned
        socket.create_connection(("127.0.0.1", box.ports[0]), PATIENCE) as client,
    ):
        assert client.recv(1) == b""


@pytest.mark.parametrize("cause", ["link", "stack", "gateway"])
@pytest.mark.parametrize("peer_has_ended", [False, True])
def test_a_transfer_that_is_cut_reaches_its_peer_as_a_reset(guest, world, cause, peer_has_ended):
    box = guest("--net")
    with inside(world.outside):
        server = socket.create_server((WEB, PORT))
    with server, box.connect(WEB, PORT) as client, server.accept()[0] as peer:
        peer.settimeout(PATIENCE)
        if peer_has_ended:
            peer.shutdown(socket.SHUT_WR)
            assert client.recv(1) == b""
        client.sendall(b"half")
        assert peer.recv(4) == b"half"
        if cause == "link":
            box.finish()
        else:
            os.kill(getattr(box, cause), signal.SIGKILL)
        with pytest.raises(ConnectionResetError):
            peer.recv(1)


def test_an_answer_that_comes_before_the_whole_request_is_not_lost(guest):
    box, answer = guest("-p", "80"), content(2000)
    with box.open_socket() as server:
        server.bind(("", 80))
        server.listen()
        for _ in range(40):
            with socket.create_connection(("127.0.0.1", box.ports[0]), PATIENCE) as client:
                client.sendall(content(30_000))
                with server.accept()[0] as accepted:
                    accepted.recv(1)
                    accepted.sendall(answer)
                assert client.recv(len(answer), socket.MSG_WAITALL) == answer


def test_a_connection_that_the_guest_has_closed_gives_way_if_its_server_is_silent(guest, world):
    box = guest("--net", "--net-connections=2")
    with inside(world.outside):
        server = socket.create_server((WEB, PORT))
    with server, box.connect(WEB, ECHO_PORT) as idle:
        box.connect(WEB, PORT).close()
        with pytest.raises(ConnectionRefusedError):
            box.connect(WEB, ECHO_PORT)
        time.sleep(5.5)
        assert echo(box.connect(WEB, ECHO_PORT), b"new") == b"new"
        assert echo(idle, b"old") == b"old"
