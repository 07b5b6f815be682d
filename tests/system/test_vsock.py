"""virtio-vsock against Linux's own driver."""


def test_many_connections_in_both_directions_carry_their_own_bytes(base):
    assert base.drive("vsock") == "32 connections echoed 327680 bytes each\n"


def test_the_agent_serves_nobody_inside_the_guest(base):
    assert base.run_output(["probe", "knock", "1024"], "--user=65534") == "hung up\n"
