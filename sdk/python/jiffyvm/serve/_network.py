"""Turns the network that a client asks for into an allow-list within the operator's."""

import ipaddress
import re
import socket

from ._fields import Fields
from ._refusals import Refusal, unsupported

_EVERYWHERE = "0.0.0.0/0"
_MOST_RULES = 256
_NAME = re.compile(r"(\*\.)?([a-z0-9_-]{1,63}\.){1,20}[a-z][a-z0-9-]{0,62}")
_PUBLIC_METADATA = ipaddress.IPv4Address("168.63.129.16")  # Azure's


def _is_public_address(host: str) -> bool:
    """A rule with an address opens even the host and its metadata service, which "*" does not."""
    try:
        address = ipaddress.IPv4Address(host)
    except ValueError:
        return False
    if not address.is_global or address.is_multicast or address == _PUBLIC_METADATA:
        return False
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            probe.bind((host, 0))
        except OSError:
            return True
    return False  # it is this host's own


def _covers(granted: str, host: str) -> bool:
    is_name = bool(_NAME.fullmatch(host)) and not host.endswith(".internal")
    if granted == "*":
        return is_name or _is_public_address(host)
    return granted == host or (is_name and granted.startswith("*.") and host.endswith(granted[1:]))


def _narrow(bound: list[str], wanted: str) -> list[str]:
    host = wanted.strip().lower().removesuffix("/32")
    if host in (_EVERYWHERE, "*"):
        return bound
    parts = (rule.partition(":") for rule in bound)
    rules = [host + colon + port for granted, colon, port in parts if _covers(granted, host)]
    if not rules:
        raise Refusal(403, f"this server's operator does not let sandboxes reach {wanted[:100]!r}")
    return rules


def choose_rules(bound: list[str], network: Fields, may_go_out: bool) -> list[str]:
    """As in E2B, allowOut makes exceptions to denyOut, and without that changes nothing."""
    network.refuse("rules", "egressProxy", "dnsServers", "httpsPorts")
    denied = set(network.texts("denyOut")) - {"::/0"}
    if denied and _EVERYWHERE not in denied:
        raise unsupported(
            f"denying single addresses; deny {_EVERYWHERE}, and list the rest in allowOut"
        )
    if len(hosts := network.texts("allowOut")) > _MOST_RULES:
        raise Refusal(400, f"allowOut may have {_MOST_RULES} entries")
    wanted = [rule for host in hosts for rule in _narrow(bound, host)]
    return list(dict.fromkeys(wanted)) if denied or not may_go_out else bound
