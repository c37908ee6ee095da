"""The owner's rules, indexed so that finding the one that decides hardly depends on how many."""

import ipaddress
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from paw.governance.entries import Entry, Key, path_entries, split_path, text_entry
from paw.home.policy import Rule, Subject

UNKNOWN = "\0"  # stands for a word that is known only when the command runs

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Rulebook:
    def __init__(
        self,
        root: str,
        owner: str,
        rules: Iterable[tuple[str, Rule]],
        base: "Rulebook | None" = None,
    ) -> None:
        """With a `base`, it has that one's rules too."""
        self.root, self.owner, self._base = root, owner, base
        self._own: list[Entry] = []
        self._index: defaultdict[tuple[str, Key], list[tuple[str, Entry]]] = defaultdict(list)
        # By IP version and the number of host bits, and then by the other bits.
        self._networks: defaultdict[tuple[int, int], dict[int, list[Entry]]] = defaultdict(dict)
        self._restraints: defaultdict[Key, list[Entry]] = defaultdict(
            list
        )  # by each start of a key
        self._depth = 0
        self.denies_runs: bool = base is not None and base.denies_runs
        self.reaches_loopback: bool = base is not None and base.reaches_loopback
        self._writable: list[str] = [*base._writable] if base else [root]
        on_paths = []
        for name, rule in rules:
            if not (pattern := rule.read or rule.write):
                self._add(rule.subject, text_entry(name, rule))
                continue
            prefix, rest = split_path(pattern, root, owner)
            on_paths.append((name, rule, prefix, rest))
            if rule.write and rule.action == "allow":
                self._writable.append(prefix)
        for parts in on_paths:
            for entry in path_entries(*parts, self._writable):
                self._add("path", entry)

    @property
    def entries(self) -> list[Entry]:
        return [*self._base.entries, *self._own] if self._base else self._own

    def named(self, subject: Subject, text: str) -> Iterator[Entry]:
        """Rules on a tool, or on the exact text of a command."""
        return self._find(subject, (text,), text)

    def on_words(self, words: Sequence[str]) -> Iterator[Entry]:
        """A rule that allows `git *` does not cover ./git, but one that restrains it does."""
        yield from self._find("run", words, " ".join(words))
        for program in _names(words[0]) - {words[0]}:
            bare = (program, *words[1:])
            found = self._find("run", bare, " ".join(bare))
            yield from (entry for entry in found if entry.rule.action != "allow")

    def might_restrain(self, words: Sequence[str]) -> Iterator[Entry]:
        """Rules that the words could come to match, once the unknown ones are known."""
        for program in sorted(_names(words[0])):
            known = (program, *words[1 : words.index(UNKNOWN)])
            yield from self._restraints.get(known, ())
            for length in range(min(len(known), self._depth + 1)):
                shorter = self._index.get(("run", known[:length]), ())
                yield from (entry for _, entry in shorter if entry.rule.action != "allow")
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

    def on_address(self, address: Address, port: int) -> Iterator[Entry]:
        for (version, bits), networks in self._networks.items():
            if version == address.version:
                found = networks.get(int(address) >> bits, ())
                yield from (entry for entry in found if entry.matches(f" {port}"))
        if self._base is not None:
            yield from self._base.on_address(address, port)

    def _find(self, kind: str, parts: Sequence[str], text: str) -> Iterator[Entry]:
        for length in range(min(len(parts), self._depth) + 1):
            for needle, entry in self._index.get((kind, tuple(parts[:length])), ()):
                if needle in text and entry.matches(text):
                    yield entry
        if self._base is not None:
            yield from self._base._find(kind, parts, text)

    def _add(self, kind: str, entry: Entry) -> None:
        self._own.append(entry)
        allows, may = entry.rule.action == "allow", entry.rule.action != "deny"
        if (network := entry.network) is not None:
            bits = network.max_prefixlen - network.prefixlen
            networks = self._networks[network.version, bits]
            networks.setdefault(int(network.network_address) >> bits, []).append(entry)
            self.reaches_loopback |= may and network.is_loopback
            return
        self._index[kind, entry.key].append((entry.needle, entry))
        self._depth = max(self._depth, len(entry.key))
        self.reaches_loopback |= may and (kind, entry.key) == ("connect", ("localhost",))
        if kind == "run" and not allows:
            self.denies_runs |= entry.is_written_deny
            for length in range(len(entry.key)):
                self._restraints[entry.key[: length + 1]].append(entry)


def _names(program: str) -> set[str]:
    """As typed, without its folder, and in lower case, since macOS ignores case."""
    return {program, (bare := program.rpartition("/")[2]), bare.lower()}
