"""The terms by which text is searched, in any script."""

import re
import unicodedata
from collections.abc import Callable, Iterator

import Stemmer

# Scripts without spaces are searched by their characters and by each two neighbours.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U00020000-\U0002ffff"
)
_LETTER = f"(?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0981-\u0dff])"  # with India's vowel signs
_TOKEN = re.compile(f"([{_UNSPACED}]+)|({_LETTER}{{1,64}})")
_ASCII_TOKEN = re.compile("[a-z0-9]{1,64}")
_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_PLAIN = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u2032", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb", '"')
    | dict.fromkeys("\u2010\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff*`", "")
)
_COMMON = """
    a about am an and any are as at be been but by can could d did do does for from had has have he
    her hers him his how i if in into is it its ll m me my of on or our re s she should so t than
    that the their them then there these they this those to us ve was we were what when where which
    who whom whose why will with would you your 的 了 吗 呢 是 我 你 什 么 什么 の は が を に
"""
STOPWORDS = frozenset(_COMMON.split())


def fold(text: str) -> str:
    """In lower case, in one Unicode form, and without accents on Latin letters."""
    if text.isascii():
        return text.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare)


def plain(text: str) -> str:
    """Folded, and the same whatever an editor makes of its quotes, dashes, spaces and emphasis."""
    return " ".join(fold(text).translate(_PLAIN).replace("--", "-").split())


def phrase(text: str) -> Callable[[str], bool]:
    """A test for having this text, and not inside a longer word. Nothing has a blank one."""
    if not (wanted := plain(text)):
        return lambda _: False
    before = f"(?<!{_LETTER})" if re.match(_LETTER, wanted[0]) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, wanted[-1]) else ""
    pattern = re.compile(before + re.escape(wanted) + after)
    return lambda other: wanted in (seen := plain(other)) and bool(pattern.search(seen))


def words(text: str) -> Iterator[str]:
    """Folded."""
    if text.isascii():
        yield from _ASCII_TOKEN.findall(text.lower())
        return
    for run, word in _TOKEN.findall(fold(text)):
        if word:
            yield word
        else:
            yield from run
            yield from map(str.__add__, run, run[1:])


def keywords(query: str, most: int = 32) -> list[str]:
    """Its words that say something, or all of them if none does."""
    every = list(dict.fromkeys(words(query[:4000])))
    return ([word for word in every if word not in STOPWORDS] or every)[:most]


def stemmer() -> Stemmer.Stemmer:
    """For English. One thread at a time may use it."""
    return Stemmer.Stemmer("english")
