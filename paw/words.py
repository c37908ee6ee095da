"""The terms by which text is searched, in any script."""

import re
import unicodedata
from collections.abc import Iterator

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
_COMMON = """
    a about am an and any are as at be been but by can could d did do does for from had has have he
    her hers him his how i if in into is it its ll m me my of on or our re s she should so t than
    that the their them then there these they this those to us ve was we were what when where which
    who whom whose why will with would you your 的 了 吗 呢 是 我 你 什 么 什么 の は が を に
"""
STOPWORDS = frozenset(_COMMON.split())


def words(text: str) -> Iterator[str]:
    """In lower case, and without accents on Latin letters."""
    if text.isascii():
        yield from _ASCII_TOKEN.findall(text.lower())
        return
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    for run, word in _TOKEN.findall(unicodedata.normalize("NFC", bare)):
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
