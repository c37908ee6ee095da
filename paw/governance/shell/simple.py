"""Reading one simple command: its assignments, words and redirections."""

import re

from paw.governance.shell.model import Redirect, Simple, Word
from paw.governance.shell.notes import MOST_FEEDERS, shown
from paw.governance.shell.source import Source
from paw.governance.shell.words import ASSIGNMENT, Scanner

BLANKS = re.compile(r"(?:[ \t]|\\\n)*+")
OPERATOR = re.compile(r"([0-9]++|\{\w++\}|)(<<<|<<|<&|<>|>>|>&|>\||[<>](?!\())|()(&>>?)")
RESERVED = re.compile(
    r"[!{}]|\[\[|\]\]|case|coproc|do|done|elif|else|esac|fi|for|function|if|in|select|then|until"
    r"|while"
)


def read_word(scanner: Scanner, source: Source) -> Word | None:
    start = scanner.at
    word = scanner.word()
    if source.heredocs and source.cuts_heredoc(start, scanner.at):
        scanner.notes.doubt()
    return word


def read_simple(
    scanner: Scanner, source: Source, piped: tuple[tuple[Word, ...], ...], substituted: bool
) -> Simple:
    text, notes = scanner.text, scanner.notes
    start = end = scanner.at
    listed = len(notes.commands)
    words: list[Word] = []
    assignments: list[Word] = []
    redirects: list[Redirect] = []
    while scanner.take(BLANKS) and not scanner.sees("#"):
        at = scanner.at
        if operator := scanner.take(OPERATOR):
            redirects.append(_redirect(scanner, source, operator, substituted))
        elif (word := read_word(scanner, source)) is None:
            break
        elif not words and ASSIGNMENT.match(text[at : scanner.at].replace("\\\n", "")):
            assignments.append(word)
        else:
            if not words and RESERVED.fullmatch(word.text):
                notes.doubt(f"it uses {shown(word.text)} in a way that cannot be followed")
            if redirects and any(each.operator[0] == "&" for each in redirects[-8:]):
                scanner.host.bashism()
            words.append(word)
        if "\\\n" in text[at : scanner.at] and scanner.sees("<", ">"):  # a split descriptor
            notes.doubt()
        end = scanner.at
    scanner.at = end
    if redirects and any(each.stdin and each.operator != "<&" for each in redirects):
        piped = ()
    if len(notes.commands) > listed:
        piped = (piped + notes.since(listed))[-MOST_FEEDERS:]
    return Simple(
        tuple(words), tuple(redirects), tuple(assignments), text[start:end], piped, notes.moves
    )


def _redirect(scanner: Scanner, source: Source, match: re.Match[str], inside: bool) -> Redirect:
    notes = scanner.notes
    descriptor, operator = match[1] or "", match[2] or match[4]
    stdin = not descriptor.strip("0") if descriptor else operator[0] == "<"
    if len(descriptor) > 1:
        scanner.host.bashism()
    if len(descriptor) > 4 and descriptor.isdigit():  # too large a number is a word
        notes.doubt()
    if operator == "<<" and (heredoc := source.heredocs.get(scanner.at - 2)):
        scanner.at = heredoc.opened
        if inside and heredoc.may_end_early:
            notes.doubt()
        if heredoc.quoted:
            return Redirect(operator, Word(heredoc.body, True), stdin)
        return Redirect(operator, Scanner(heredoc.body, notes, scanner.host).heredoc(), stdin)
    scanner.take(BLANKS)
    if operator in ("<&", ">&") and scanner.sees("-"):  # what follows the dash is another word
        scanner.at += 1
        return Redirect(operator, Word("-", True), stdin)
    target = None if scanner.sees("#") else read_word(scanner, source)
    if target is None or operator == "<<":
        notes.doubt()
    elif operator == ">&" and re.search(r"[$`(]", target.text):
        notes.doubt("the target of `>&` is expanded twice, which can run commands")
    return Redirect(operator, target or Word("", False), stdin)
