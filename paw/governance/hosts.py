"""Judging a connection: first the name, and then each address that it resolves to."""

import ipaddress
import socket
from contextlib import suppress

import trio
from msgspec import Struct

from paw import builtin
from paw.governance.effects import Connects
from paw.governance.entries import decisive
from paw.governance.rulebook import Address, Rulebook
from paw.governance.verdict import Ruling
from paw.journal.records import Lesson

NEW_HOST = "new-host"
NAT64 = ipaddress.ip_network("64:ff9b::/96")


class HostGroup(Struct, frozen=True):
    reason: str
    hosts: tuple[str, ...]
    matches: tuple[str, ...]
    misses: tuple[str, ...]


def companions(host: str, port: int) -> tuple[str, ...]:
    """The host, and those that one approval covers along with it."""
    groups = builtin.load("hosts", tuple[HostGroup, ...]) if port == 443 else ()
    return (host, *(other for g in groups if host in g.hosts for other in g.hosts if other != host))


def shown(host: str, port: int) -> str:
    name = f"[{host}]" if ":" in host else host
    return name if port in (80, 443) else f"{name}:{port}"


def judge(effect: Connects, rules: Rulebook, chat: str | None, own_port: int) -> Ruling:
    host, port = effect.host.lower().rstrip("."), effect.port
    address = address_of(effect.address or ("127.0.0.1" if host == "localhost" else host))
    by_address = [] if address is None else list(rules.on_address(address, port))
    entries = list(rules.on_host(host, port))
    if host == "localhost" or (address is not None and address_of(host) == address):
        entries += by_address
    else:  # only a name was asked about, so a rule that asks has not been answered for its address
        by_address = [entry for entry in by_address if entry.rule.action != "ask"]
    for found in (entries, by_address):
        if (entry := decisive(found, chat)) is not None and entry.rule.action == "deny":
            return entry.ruling()
    if address is not None:
        if port == own_port and _is_this_machine(address):
            return Ruling("deny", "builtin:paw-api", "That is paw's own port.")
        leave = [*by_address, *(e for e in entries if e.rule.private or e.key == ("localhost",))]
        if not is_public(address) and decisive(leave, chat) is None:
            reason = (
                f"{host} is a private or local address ({address}). To allow it, add a rule with "
                f"`connect: {shown(host, port)}` and `private: true` to policy.yaml."
            )
            return Ruling("deny", "builtin:private-address", reason)
    if effect.address:
        return Ruling("allow", "address", f"{host} resolved to {address}.")
    entry = decisive(entries, chat)
    if entry is not None and entry.rule.action == "allow":
        return entry.ruling()
    if entry is None and effect.vouched:
        return Ruling("allow", "known-url", "The URL came from the user, a search or a page.")
    names = () if "*" in host else companions(host, port)
    lessons = tuple(Lesson("connect", shown(name, port)) for name in names)
    asked = entry.ruling() if entry else Ruling("ask", NEW_HOST, f"{host} is not allowed yet.")
    return Ruling("ask", asked.rule, asked.reason, "medium", lessons, lessons)


async def look_up(host: str, port: int) -> list[str]:
    found = await trio.socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(info[4][0]) for info in found))[:16]


def is_public(address: Address) -> bool:
    return address.is_global and not address.is_multicast and not _is_this_machine(address)


def address_of(text: str) -> Address | None:
    """An IPv4 address inside an IPv6 one counts as itself."""
    try:
        address = ipaddress.ip_address(text.partition("%")[0])
    except ValueError:
        return None
    if isinstance(address, ipaddress.IPv4Address):
        return address
    if address in NAT64 or 1 < int(address) < 2**32:
        return ipaddress.IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_this_machine(address: Address) -> bool:
    if address.is_loopback or address.is_unspecified:
        return True
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((str(address), 9))  # only looks up the route; nothing is sent
        return bool(probe.getsockname()[0] == str(address))
    return False
