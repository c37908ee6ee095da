"""One of the owner's rules, compiled for matching."""

import fnmatch
import ipaddress
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct
from wcmatch import glob

from paw.governance.paths import expand, is_inside
from paw.governance.verdict import STRICTNESS, Ruling
from paw.home.policy import Rule

GLOB = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE
GRANTED = "granted"  # the name of a rule that comes with a message, and holds for its turn

Key = tuple[str, ...]
Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Entry(Struct, frozen=True):
    name: str
    rule: Rule
    key: Key  # the leading parts of the pattern that have no wildcard
    whole: bool  # it covers exactly what lies at and under its key
    specificity: int
    matches: Callable[[str], object]
    needle: str = ""  # all that it matches contains this, which is quicker to test
    network: Network | None = None

    @property
    def is_written_deny(self) -> bool:
        return self.rule.action == "deny" and not self.rule.learned

    def ruling(self) -> Ruling:
        rule = self.rule
        said = rule.reason or f"The rule says {rule.action} {rule.subject} {rule.pattern}"
        return Ruling(rule.action, f"policy:{self.name}", f"{said.rstrip('.')}.")


def decisive(entries: Iterable[Entry], chat: str | None) -> Entry | None:
    """The most specific, and of those the strictest. Nothing learned beats a written deny."""
    if not (found := [entry for entry in entries if entry.rule.chat in (None, chat)]):
        return None
    if any(entry.is_written_deny for entry in found):
        found = [entry for entry in found if not entry.rule.learned]
    return max(found, key=lambda e: (e.specificity, e.rule.narrowness, STRICTNESS[e.rule.action]))


def text_entry(name: str, rule: Rule) -> Entry:
    """For a rule on anything but a path."""
    pattern = rule.pattern
    match rule.subject:
        case "command":
            return Entry(name, rule, (pattern,), True, 10_000, pattern.__eq__)
        case "tool":
            matches, key = _wildcard(pattern), _key([pattern])
            return Entry(name, rule, key, False, _literal(pattern), matches, _needle(pattern))
        case "run":
            return _run_entry(name, rule)
        case _:
            return _host_entry(name, rule)


def split_path(pattern: str, root: str, owner: str) -> tuple[str, str]:
    """The absolute path before the first wildcard, and the glob below that."""
    given = expand(pattern, escaped(root), escaped(owner))
    parts = os.path.normpath(given.removesuffix("/**") or "/").lstrip("/").split("/")
    wild = (i for i, part in enumerate(parts) if re.search(r"(?<!\\)[*?[{]", part))
    fixed = next(wild, len(parts))
    return re.sub(r"\\(.)", r"\1", "/" + "/".join(parts[:fixed])), "/".join(parts[fixed:])


def path_entries(
    name: str, rule: Rule, prefix: str, rest: str, writable: Iterable[str]
) -> Iterator[Entry]:
    """A restraint holds for its path and for where that leads, even once the link is gone.

    Leave follows no link that the agent could have made, to aim the rule elsewhere. A learned
    rule follows none at all, since it was a real path when the owner saw it.
    """
    if rule.action != "allow":
        prefixes = {prefix, os.path.realpath(prefix)}
    elif rule.learned and name != GRANTED:
        prefixes = {prefix}
    elif (real := os.path.realpath(prefix)) != prefix:
        inside = any(folder != prefix and is_inside(prefix, folder) for folder in writable)
        prefixes = {prefix if inside else real}
    else:
        prefixes = {prefix}
    return (_path_entry(name, rule, each, rest) for each in prefixes)


def _path_entry(name: str, rule: Rule, prefix: str, rest: str) -> Entry:
    key = tuple(filter(None, prefix.split("/")))
    if not rest:
        return Entry(name, rule, key, True, len(prefix), lambda _: True)
    forms, _ = glob.translate([rest, f"{rest}/**"], flags=GLOB)
    matches = re.compile("|".join(forms)).fullmatch
    start, specificity = len(prefix.rstrip("/")) + 1, len(prefix) + _literal(rest)
    needle = "" if "\\" in rest else _needle(re.sub(r"(?s)[\[{].*[\]}]|/", "*", rest))
    return Entry(name, rule, key, False, specificity, lambda real: matches(real[start:]), needle)


def _run_entry(name: str, rule: Rule) -> Entry:
    """`git *` also matches `git` alone, and to restrain `git push` is to restrain `git push *`."""
    words = rule.pattern.split()
    specificity, bare = _literal(" ".join(words)), words[0].rpartition("/")[2]
    if rule.action != "allow" and bare and "*" not in bare:  # a path has many spellings
        words[0] = bare
    text, key = " ".join(words), _key(words)
    forms = {text, text.removesuffix(" *")}
    if rule.action != "allow" and not text.endswith("*"):
        forms.add(f"{text} *")
    needle = _needle("*".join(words[len(key) :]))
    return Entry(name, rule, key, False, specificity, _wildcard(*forms), needle)


def _host_entry(name: str, rule: Rule) -> Entry:
    """It matches a host, a space and a port."""
    found = re.fullmatch(r"\[(.*)\](?::(\d+))?|([^:]*):(\d+)", rule.pattern)
    host, port = (found[1] or found[3], found[2] or found[4]) if found else (rule.pattern, None)
    host, on_port = host.rstrip("."), int(port) if port else "*"
    with suppress(ValueError):
        network = ipaddress.ip_network(host, strict=False)
        specificity = 2 + 2 * network.prefixlen + bool(port)
        return Entry(name, rule, (), True, specificity, _wildcard(f"* {on_port}"), "", network)
    key, specificity = _key(host.split(".")[::-1]), 2 * _literal(host) + bool(port)
    return Entry(name, rule, key, False, specificity, _wildcard(f"{host} {on_port}"), _needle(host))


def _wildcard(*patterns: str) -> Callable[[str], object]:
    """`*` is the only wildcard."""
    plain = (re.sub(r"([?[])", r"[\1]", pattern) for pattern in sorted(patterns))
    return re.compile("|".join(map(fnmatch.translate, plain))).match


def escaped(path: str) -> str:
    """The pattern that matches just this path."""
    return re.sub(r"[*?[{\\]", r"\\\g<0>", path)


def _literal(pattern: str) -> int:
    return len(pattern.replace("*", "").strip())


def _needle(pattern: str) -> str:
    return max(re.split(r"[*?]", pattern), key=len)


def _key(parts: Sequence[str]) -> Key:
    return tuple(parts[: next((i for i, part in enumerate(parts) if "*" in part), None)])
