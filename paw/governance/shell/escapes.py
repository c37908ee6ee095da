"""Decoding the inside of `$'...'`."""

import re

ESCAPE = re.compile(
    rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|U([0-9a-fA-F]{1,8})|(.))",
    re.DOTALL,
)
NAMES = b"abeEfnrtv\\'\"?"
MEANINGS = b"\a\b\x1b\x1b\f\n\r\t\v\\'\"?"
# Versions of bash differ on these.
UNCERTAIN = re.compile(r"\\(?:c|x\{|U(?!000)[0-9a-fA-F])")


def decode(text: str) -> str:
    raw = ESCAPE.sub(_meaning, text.encode(errors="replace"))
    return raw.partition(b"\0")[0].decode(errors="replace")


def _meaning(escape: re.Match[bytes]) -> bytes:
    octal, byte, short, long, other = escape.groups()
    if octal or byte:
        return bytes([int(octal, 8) & 0xFF if octal else int(byte, 16)])
    if short or long:
        return chr(min(int(short or long, 16), 0x10FFFF)).encode(errors="replace")
    place = NAMES.find(other)
    return MEANINGS[place : place + 1] if place >= 0 else escape[0]
