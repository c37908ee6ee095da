"""Reading a mail: whether its sender is proven, whether a person wrote it, and what is new."""

import email
import email.policy
import hashlib
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from email.message import EmailMessage, MIMEPart

import msgspec
from bs4 import BeautifulSoup

from paw.channels.port import Address, Attachment, Incoming
from paw.text import brief
from paw.tools import html

ADDRESS = re.compile(r"[a-z0-9.!#$%&'*+/=?^_`{|}~-]{1,64}@[a-z0-9.-]{1,253}")
MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
OWN_ID = re.compile(r"<paw\.\w+\.([0-9a-f]{16})@")
TEXT_BYTES_MAX = 2**20
ROBOTS = re.compile(r"(mailer-daemon|postmaster|(do-?not|no)[-_.]?reply)[@+]")
ROBOTS_HEADERS = ("list-id", "list-unsubscribe", "x-autoreply", "x-autorespond")
QUOTES = ".gmail_quote, .yahoo_quoted, .moz-cite-prefix, blockquote[type=cite]"
FORWARD = re.compile(r"(?i)(fwd?|wg|tr|转发)\s*[:：]")
HISTORY = re.compile(
    r"(?im)^(-{2,20} ?(original message|原始邮件) ?-{2,20}"
    r"|(_{20,200}\s{1,4})?\**(from|von|de|发件人) ?[:：].*\n"
    r"\**(sent|date|gesendet|envoyé|发送时间) ?[:：])"
)
SIGNATURE = re.compile(r"(?m)^-- $|^Sent from my \w+\s*\Z")
COMMAND = re.compile(r"(?i)/(approve|deny)\b.*|/[\w-]+(?!\S).*(\n.*\S.*)*")
WIDER = {"gb2312": "gb18030", "gbk": "gb18030", "ks_c_5601-1987": "cp949", "iso-8859-1": "cp1252"}


class Unheard(Exception):
    """Why a mail is neither read nor answered."""


def parse(data: bytes) -> EmailMessage:
    return email.message_from_bytes(data, policy=email.policy.default)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def sender_of(mail: EmailMessage) -> str:
    """As it is claimed."""
    headers = mail.get_all("from", [])
    if len(headers) == 1 and len(headers[0].addresses) == 1:
        sender: str = headers[0].addresses[0].addr_spec
        is_clear = not any("Invalid" in type(each).__name__ for each in headers[0].defects)
        if is_clear and sender.isascii() and ADDRESS.fullmatch(sender.lower()):
            return sender.lower()
    raise Unheard("It does not have exactly one plain From address.")


def vet(mail: EmailMessage, own: str, servers: Collection[str]) -> None:
    """Raises `Unheard`, unless a person has provably sent it to this address."""
    if (sender := sender_of(mail)) == own:
        raise Unheard("It is from the agent's own address.")
    if (
        ROBOTS.match(sender)
        or any(name in mail for name in ROBOTS_HEADERS)
        or not re.match(r"no\b|$", _raw(mail, "auto-submitted").lower())
        or _raw(mail, "precedence").lower() in ("bulk", "junk", "list", "auto_reply")
        or _raw(mail, "return-path") == "<>"
        or mail.get_content_type() == "multipart/report"
    ):
        raise Unheard("It was sent automatically.")
    _prove(_raw(mail, "authentication-results"), sender.partition("@")[2], servers)
    # Whoever has got a signed mail from the owner could send it on, with its signature intact.
    named = (each for key in ("to", "cc") for each in getattr(mail[key], "addresses", ()))
    if own not in (each.addr_spec.lower() for each in named) or any(
        len(mail.get_all(key, [])) > 1 for key in ("to", "cc", "subject", "message-id")
    ):
        raise Unheard(f"Its To and Cc do not name {own}, or a header is given twice.")


def _prove(header: str, domain: str, servers: Collection[str]) -> None:
    """By RFC 8601. Any header below the topmost may be the sender's own work."""
    server, *results = (part.split() for part in _bare(header.lower()).split(";"))
    if not server or server[0] not in servers:
        raise Unheard("Its topmost Authentication-Results header is missing or not by authserv_id.")
    dmarc = [each for each in results if each and each[0].startswith("dmarc=")]
    if dmarc and dmarc[0][0] != "dmarc=none":
        if len(dmarc) == 1 and dmarc[0][0] == "dmarc=pass" and f"header.from={domain}" in dmarc[0]:
            return
    elif any(
        each[:1] == ["dkim=pass"] and {f"header.d={domain}", f"header.i=@{domain}"} & set(each)
        for each in results
    ):
        return
    raise Unheard("The mail server reports no DMARC or DKIM pass for the domain in From.")


def _bare(header: str) -> str:
    """Without comments and odd quoted strings, in which a server repeats what the sender chose."""
    kept, depth = "", 0
    quoted: str | None = None
    for token in re.findall(r'(?s)\\.|[()"]|[^\\()"]+', header):
        if quoted is not None and token == '"':
            kept, quoted = kept + (quoted if re.fullmatch(r"[\w.@-]+", quoted) else "?"), None
        elif quoted is not None:
            quoted += token
        elif token in "()":
            kept, depth = f"{kept} ", depth + (1 if token == "(" else -1)
            if depth < 0:
                return ""
        elif not depth and token == '"':
            quoted = ""
        elif not depth:
            kept += token
    return "" if depth or quoted is not None else kept


def _raw(mail: EmailMessage, name: str) -> str:
    """The topmost such header, with no encoded word decoded."""
    return next((str(value).strip() for key, value in mail.raw_items() if key.lower() == name), "")


def read(mail: EmailMessage, fallback_id: str) -> Incoming:
    sender, subject = sender_of(mail), brief(_valid(mail.get("subject", "")), 200)
    own = next(iter(MESSAGE_ID.findall(_raw(mail, "message-id"))), "")
    earlier = MESSAGE_ID.findall(f"{_raw(mail, 'references')} {_raw(mail, 'in-reply-to')}")
    root = earlier[0] if earlier else own
    # Some programs name only the mail that they answer, so each of ours tells its thread.
    thread = ours[1] if (ours := OWN_ID.match(root)) else digest(root or fallback_id)
    body, is_forward = mail.get_body(("plain", "html")), bool(FORWARD.match(subject))
    text = _text(body, is_reply=bool(earlier) and not is_forward) if body is not None else ""
    if command := COMMAND.match(text):
        text = command[0].strip()
    elif subject and (is_forward or not earlier):
        text = f"Subject: {subject}\n\n{text}" if text else subject
    return Incoming(
        id=f"{sender}:{own or fallback_id}",
        address=Address(sender, thread, own, msgspec.json.encode((root, subject)).decode()),
        sender=sender,
        name=_valid(mail["from"].addresses[0].display_name),
        text=text,
        attachments=tuple(_attachments(mail, body)),
    )


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()


def _bytes(part: MIMEPart) -> bytes:
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""


def _text(body: MIMEPart, *, is_reply: bool) -> str:
    data, charset = _bytes(body), body.get_content_charset("utf-8")
    text = _decoded(data, WIDER.get(charset, charset))[:TEXT_BYTES_MAX].replace("\r\n", "\n")
    if body.get_content_subtype() == "html":
        page = BeautifulSoup(f"<body>{text}", "lxml")
        for tag in page.select("title, .gmail_signature" + f", {QUOTES}" * is_reply):
            tag.extract()
        text = html.markdown("", page.encode(), "utf-8").replace("  \n", "\n")
    elif str(body.get_param("format")).lower() == "flowed":
        gap = "" if str(body.get_param("delsp")).lower() == "yes" else " "
        text = re.sub(r"(?m)(?<!^--)(?<!^>) \n(?=[^>\n])", gap, re.sub(r"(?m)^ ", "", text))
    return (_newest(text) if is_reply else text).strip()


def _decoded(data: bytes, charset: str) -> str:
    for each in (charset, "utf-8"):
        with suppress(LookupError, ValueError):
            return _valid(data.decode(each))
    return data.decode("cp1252", "replace")


def _newest(text: str) -> str:
    """Without signature and history. A quotation that is answered below stays, if it is short."""
    for ending in (HISTORY, SIGNATURE):
        text = text[: found.start()] if (found := ending.search(text)) else text
    blocks = re.split(r"(?m)((?:^>.*\n?)+)", text)  # own words and quotations, in turn
    for n in range(1, len(blocks), 2):
        before, _, last = blocks[n - 1].rstrip().rpartition("\n")
        if last.endswith((":", "：")):
            start, _, wrapped = before.rpartition("\n")
            if re.search(r"@|\d:\d\d", last):
                blocks[n - 1] = f"{before}\n"
            elif wrapped.startswith("On ") and last.endswith("wrote:"):
                blocks[n - 1] = f"{start}\n"
        after = blocks[n + 1].strip()
        if not after or after.startswith("/") or len(blocks[n]) > 1000:
            blocks[n] = ""
    return SIGNATURE.split("".join(blocks))[0]


def _attachments(part: MIMEPart, body: MIMEPart | None) -> Iterator[Attachment]:
    kind, name = part.get_content_type(), _valid(part.get_filename(""))
    if kind == "message/rfc822":
        data = b"".join(each.as_bytes() for each in part.iter_parts())
        yield Attachment(name or "message.eml", kind, data=data)
    elif part.is_multipart():
        for each in part.iter_parts():
            yield from _attachments(each, body)
    elif part is not body and not kind.endswith("-signature"):
        is_alternative = kind.startswith("text/") and not name
        if not is_alternative and (data := _bytes(part)):
            yield Attachment(name or f"file.{part.get_content_subtype()}", kind, data=data)
