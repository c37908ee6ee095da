"""The owner's rules, indexed so that finding the one that decides does not depend on how many."""

import fnmatch
import ipaddress
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct
from wcmatch import glob

from paw.governance.paths import expand, is_inside
from paw.governance.verdict import STRICTNESS, Ruling
from paw.home.policy import Rule, Subject

GLOB = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE
UNKNOWN = "\0"  # stands for a word that is known only when the command runs

Key = tuple[str, ...]


class Entry(Struct, frozen=True):
    name: str
    rule: Rule
    key: Key  # the leading parts of the pattern that have no wildcard
    whole: bool  # it covers exactly what lies at and under its key
    specificity: int
    matches: Callable[[str], object]

    @property
    def is_written_deny(self) -> bool:
        return self.rule.action == "deny" and not self.rule.learned

    def ruling(self) -> Ruling:
        rule = self.rule
        said = rule.reason or f"The rule says {rule.action} {rule.subject} {rule.pattern}"
        return Ruling(rule.action, f"policy:{self.name}", f"{said.rstrip('.')}.")


def decisive(entries: Iterable[Entry], chat: str | None) -> Entry | None:
    """The most specific, and of those the strictest. Nothing learned beats a written deny."""
    found = [entry for entry in entries if entry.rule.chat in (None, chat)]
    if any(entry.is_written_deny for entry in found):
        found = [entry for entry in found if not entry.rule.learned]
    return max(found, key=lambda e: (e.specificity, STRICTNESS[e.rule.action]), default=None)


class Rulebook:
    def __init__(self, root: str, owner: str, base: "Rulebook | None" = None) -> None:
        """With a `base`, it has that one's rules too."""
        self._root, self._owner, self._base = root, owner, base
        self.entries: list[Entry] = []
        self._index: defaultdict[tuple[str, Key], list[Entry]] = defaultdict(list)
        self._restraints: defaultdict[str, list[Entry]] = defaultdict(list)  # by program
        self._depth = 0
        self.denies_runs: bool = base is not None and base.denies_runs

    def add(self, rules: Iterable[tuple[str, Rule]]) -> "Rulebook":
        rules = list(rules)
        writable = [self._lexical(r.write) for _, r in rules if r.write and r.action == "allow"]
        for name, rule in rules:
            entry = self._compile(name, rule, [self._root, *writable])
            kind = "path" if rule.subject in ("read", "write") else rule.subject
            self.entries.append(entry)
            self._index[kind, entry.key].append(entry)
            self._depth = max(self._depth, len(entry.key))
            if rule.subject == "run" and rule.action != "allow":
                self._restraints[entry.key[0] if entry.key else ""].append(entry)
                self.denies_runs |= entry.is_written_deny
        return self

    def named(self, subject: Subject, text: str) -> Iterator[Entry]:
        """Rules on a tool, or on the exact text of a command."""
        return self._find(subject, (text,), text)

    def on_words(self, words: Sequence[str]) -> Iterator[Entry]:
        """A rule that allows `git *` does not cover ./git, but one that restrains it does."""
        yield from self._find("run", words, " ".join(words))
        if (program := words[0].rpartition("/")[2]) != words[0]:
            bare = (program, *words[1:])
            yield from (e for e in self.on_words(bare) if e.rule.action != "allow")

    def might_restrain(self, words: Sequence[str]) -> Iterator[Entry]:
        """Rules that the words could come to match, once the unknown ones are known."""
        program, known = words[0].rpartition("/")[2], words[1 : words.index(UNKNOWN)]
        for name in {program, words[0], ""}:
            for entry in self._restraints.get(name, ()):
                if all(a == b for a, b in zip(entry.key[1:], known, strict=False)):
                    yield entry
        if self._base is not None:
            yield from self._base.might_restrain(words)

    def on_path(self, real: str, *, write: bool) -> Iterator[Entry]:
        """Leave to write is leave to read, and what may not be read may not be written."""
        for entry in self._find("path", real.split("/")[1:], real):
            allows, on_write = entry.rule.action == "allow", entry.rule.subject == "write"
            if on_write == write or allows == on_write:
                yield entry

    def on_host(self, host: str, port: int) -> Iterator[Entry]:
        return self._find("connect", host.split(".")[::-1], f"{host} {port}")

    def _find(self, kind: str, parts: Sequence[str], text: str) -> Iterator[Entry]:
        for length in range(min(len(parts), self._depth) + 1):
            for entry in self._index.get((kind, tuple(parts[:length])), ()):
                if entry.matches(text):
                    yield entry
        if self._base is not None:
            yield from self._base._find(kind, parts, text)

    def _compile(self, name: str, rule: Rule, writable: list[str]) -> Entry:
        pattern = rule.pattern
        match rule.subject:
            case "command":
                return Entry(name, rule, (pattern,), True, 10_000, pattern.__eq__)
            case "tool":
                matches = re.compile(fnmatch.translate(pattern)).match
                return Entry(name, rule, _key([pattern]), False, _literal(pattern), matches)
            case "run":
                words = pattern.split()
                text = " ".join(words)
                return Entry(name, rule, _key(words), False, _literal(text), _command(text))
            case "connect":
                return _host_entry(name, rule)
            case _:
                return self._path_entry(name, rule, writable)

    def _lexical(self, pattern: str) -> str:
        return os.path.normpath(expand(pattern.removesuffix("/**") or "/", self._root, self._owner))

    def _path_entry(self, name: str, rule: Rule, writable: list[str]) -> Entry:
        anchor = self._root if not rule.pattern.startswith(("/", "~")) else "/"
        given = expand(rule.pattern, anchor, self._owner)
        parts = os.path.normpath(given.removesuffix("/**") or "/").split("/")[1:]
        fixed = next((i for i, part in enumerate(parts) if re.search(r"(?<!\\)[*?[{]", part)), None)
        prefix = re.sub(r"\\(.)", r"\1", "/" + "/".join(parts[:fixed]))
        # Where the agent can make links, following one would let it aim the rule elsewhere.
        if rule.action != "allow" or not any(
            p != prefix and is_inside(prefix, p) for p in writable
        ):
            prefix = os.path.realpath(prefix)
        key = tuple(filter(None, prefix.split("/")))
        if fixed is None:
            return Entry(name, rule, key, True, len(prefix), lambda _: True)
        rest = "/".join(parts[fixed:])
        forms, _ = glob.translate([rest, f"{rest}/**"], flags=GLOB)
        matches = re.compile("|".join(forms)).fullmatch
        start, specificity = len(prefix.rstrip("/")) + 1, len(prefix) + _literal(rest)
        return Entry(name, rule, key, False, specificity, lambda real: matches(real[start:]))


def _literal(pattern: str) -> int:
    return len(pattern.replace("*", "").strip())


def _key(parts: Sequence[str]) -> Key:
    return tuple(parts[: next((i for i, part in enumerate(parts) if "*" in part), None)])


def _command(pattern: str) -> Callable[[str], object]:
    """`*` is the only wildcard, and `git *` also matches `git` alone."""
    escaped = re.sub(r"([?[])", r"[\1]", pattern)
    forms = dict.fromkeys([escaped, escaped.removesuffix(" *")])
    return re.compile("|".join(map(fnmatch.translate, forms))).match


def _host_entry(name: str, rule: Rule) -> Entry:
    found = re.fullmatch(r"\[(.*)\](?::(\d+))?|([^:]*):(\d+)", rule.pattern)
    host, port = (found[1] or found[3], found[2] or found[4]) if found else (rule.pattern, None)
    host = host.rstrip(".")

    def on_port(given: str) -> bool:
        return port is None or int(port) == int(given)

    with suppress(ValueError):
        network = ipaddress.ip_network(host, strict=False)

        def holds(text: str) -> bool:
            address, _, given = text.rpartition(" ")
            with suppress(ValueError):
                return on_port(given) and ipaddress.ip_address(address) in network
            return False

        single = network.num_addresses == 1
        key = tuple(str(network.network_address).split(".")[::-1]) if single else ()
        return Entry(name, rule, key, True, 2 + 2 * network.prefixlen + bool(port), holds)
    named = re.compile(fnmatch.translate(host)).match

    def matches(text: str) -> bool:
        given_host, _, given = text.rpartition(" ")
        return on_port(given) and named(given_host) is not None

    specificity = 2 * _literal(host) + bool(port)
    return Entry(name, rule, _key(host.split(".")[::-1]), False, specificity, matches)
