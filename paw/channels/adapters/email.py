"""E-mail: IMAP in (RFC 3501, with IDLE), and SMTP out."""

import email.policy
import email.utils
import imaplib
import logging
import mimetypes
import re
import smtplib
import socket
import ssl
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from typing import Annotated, Any, Literal, Self, TypeVar

import msgspec
import trio
from msgspec import Struct
from msgspec.structs import replace
from pydantic import Field, model_validator

from paw.channels import mail
from paw.channels.port import Adapter, Address, Chunk, Failure, Incoming, Intake, Rejected, Secret
from paw.home.fields import Host, Lower, Many, Section
from paw.models.connection import is_loopback
from paw.text import brief

log = logging.getLogger(__name__)

TIMEOUT_S = 60
IDLE_S = 300  # after so long a silence it connects anew, since the line may be dead
HEADER_BYTES_MAX = 2**17
MAIL_BYTES_MAX = 35 * 2**20
THREADS_WORTH = 4  # a sender's cap, for a robot that starts a new thread each time
COUNTS_MAX = 1000
SENDING = email.policy.SMTP.clone(cte_type="7bit")
IDS_WHOLE = SENDING.clone(refold_source="none")  # folding would encode a long id

T = TypeVar("T")
Port = Annotated[int, Field(ge=1, le=65535)]
Security = Annotated[Literal["tls", "starttls", "none"] | None, Lower]


class EmailOptions(Section):
    address: Annotated[str, Lower, Field(pattern=f"^{mail.ADDRESS.pattern}$")] = Field(
        description="The agent's own address."
    )
    password: Secret = Field(description="Its password, or an app password.")
    imap_host: Host = Field(description="The IMAP server.")
    smtp_host: Host = Field(description="The SMTP server.")
    authserv_id: Annotated[tuple[Annotated[str, Lower], ...], Many, Field(min_length=1)] = Field(
        description="The first word of the Authentication-Results header that your server adds."
    )
    username: str | None = Field(None, description="The login, if it is not the address.")
    imap_port: Port = Field(993, description="The IMAP port.")
    smtp_port: Port = Field(465, description="The SMTP port.")
    imap_security: Security = Field(None, description="tls, starttls or none; else by the port.")
    smtp_security: Security = Field(None, description="The same for SMTP.")
    tls_ca_certs: str | None = Field(None, description="A file of authorities to trust.")
    folder: str = Field("INBOX", pattern=r"^[ !#-\[\]-~]+$", description="The folder to read.")
    idle: bool = Field(True, description="Whether to use IDLE, if the server has it.")
    poll_s: float = Field(30, ge=0.05, le=900, description="How often to look without IDLE.")
    thread_replies_max: int = Field(50, ge=1, description="Mails answered in a thread in a day.")

    @model_validator(mode="after")
    def _is_encrypted(self) -> Self:
        pairs = (self.imap_host, self.imap_security), (self.smtp_host, self.smtp_security)
        if any(security == "none" and not is_loopback(host) for host, security in pairs):
            raise ValueError("only a server on this machine may be used without TLS")
        return self


class Cursor(Struct):
    validity: int = 0
    uid: int = 0  # the last that has been dealt with
    day: int = 0
    counts: dict[str, int] = {}  # of that day's mails, by sender and by thread

    def count(self, address: Address, most: int) -> None:
        today = int(time.time() // 86_400)
        counts = Counter(self.counts if self.day == today else {})
        sender = mail.digest(address.conversation)
        thread = mail.digest(f"{sender}:{address.thread}")
        if counts[thread] >= most or counts[sender] >= most * THREADS_WORTH:
            raise mail.Unheard("Its thread or sender has had the most replies for today.")
        kept = Counter(dict(counts.most_common(COUNTS_MAX)))
        self.day, self.counts = today, dict(kept + Counter((sender, thread)))

    def saved(self) -> str:
        return msgspec.json.encode(self).decode()


class Email(Adapter[EmailOptions]):
    schema = EmailOptions
    guide = (
        "Give the agent a mailbox of its own, and send it a mail. In that mail's source, the "
        "first word of the topmost Authentication-Results header is your authserv_id."
    )
    limit, file_bytes, pairs = 100_000, 15 * 2**20, False

    async def check(self) -> str:
        with _hung_up((await _blocking(self._open))[0]):
            await _blocking(self._submit, None)
        return self.options.address

    async def run(self, intake: Intake) -> None:
        options = self.options
        saved = await intake.ready(options.address)
        cursor = msgspec.json.decode(saved or "{}", type=Cursor)
        while True:
            imap, validity, last = await _blocking(self._open)
            with _hung_up(imap):
                if cursor.validity != validity:
                    if cursor.validity:
                        log.warning("The mailbox has been renumbered. Its mail is passed over.")
                    cursor.validity, cursor.uid = validity, last
                await intake.take([], cursor.saved())
                while True:
                    for uid in await _blocking(_newer, imap, cursor.uid):
                        await self._take(imap, uid, cursor, intake)
                    if not (options.idle and "IDLE" in imap.capabilities):
                        await trio.sleep(options.poll_s)
                    elif not await _blocking(_idle, imap):
                        break

    async def send(self, address: Address, chunk: Chunk) -> str:
        letter = self._letter(address, chunk.key)
        letter.set_content(chunk.text)
        await _blocking(self._submit, letter)
        return str(letter["Message-ID"])

    async def send_file(self, address: Address, key: str, name: str, data: bytes) -> None:
        letter, (kind, packing) = self._letter(address, key), mimetypes.guess_type(name)
        if not kind or packing or kind.startswith(("message/", "multipart/")):
            kind = "application/octet-stream"
        main, sub = kind.split("/")
        await _blocking(lambda: letter.add_attachment(data, main, sub, filename=brief(name, 255)))
        await _blocking(self._submit, letter)

    def same_person(self, given: str) -> str:
        return (email.utils.parseaddr(given)[1] or given).lower()

    async def _take(self, imap: imaplib.IMAP4, uid: int, cursor: Cursor, intake: Intake) -> None:
        """The body is fetched only once the sender is proven."""
        options, claimed, taken = self.options, "", []

        def vetted(head: bytes) -> None:
            nonlocal claimed
            claimed = mail.sender_of(parsed := mail.parse(head))
            if len(head) >= HEADER_BYTES_MAX:
                raise mail.Unheard("Its headers are too long.")
            mail.vet(parsed, options.address, options.authserv_id)

        def read(data: bytes) -> Incoming:
            message = mail.read(mail.parse(data), f"{cursor.validity}:{uid}")
            if size <= MAIL_BYTES_MAX:
                return message
            note = f"[paw] This mail was not read: it is over {MAIL_BYTES_MAX >> 20} MiB."
            return replace(message, text=f"{note}\n{message.text}", attachments=())

        try:
            size, data = await _blocking(_fetch, imap, uid, "HEADER", HEADER_BYTES_MAX)
            await _parsed(vetted, data)
            if size <= MAIL_BYTES_MAX:
                _, data = await _blocking(_fetch, imap, uid, "", MAIL_BYTES_MAX)
            message = await _parsed(read, data)
            cursor.count(message.address, options.thread_replies_max)
            taken.append(message)
        except mail.Unheard as why:
            await intake.refuse(claimed, str(why))
        cursor.uid = uid
        await intake.take(taken, cursor.saved())

    def _open(self) -> tuple[imaplib.IMAP4, int, int]:
        """With the folder's UIDVALIDITY and its last UID. Nothing in it is ever changed."""
        options = self.options
        where, user = (options.imap_host, options.imap_port), options.username or options.address
        security = options.imap_security or ("starttls" if options.imap_port == 143 else "tls")
        imap = (
            imaplib.IMAP4_SSL(*where, ssl_context=self._tls(), timeout=TIMEOUT_S)
            if security == "tls"
            else imaplib.IMAP4(*where, timeout=TIMEOUT_S)
        )
        try:
            if security == "starttls":
                imap.starttls(self._tls())
            imap.login(user, options.password)
            imap.capabilities = tuple(_ok(imap.capability())[-1].decode().upper().split())
            count = int(_ok(imap.select(f'"{options.folder}"', readonly=True))[-1])
            validity = int(imap.response("UIDVALIDITY")[1][-1])
            last = _ok(imap.uid("SEARCH", str(count)))[-1] if count else 0
            return imap, validity, int(last)
        except BaseException:
            imap.sock.close()
            raise

    def _letter(self, address: Address, key: str) -> EmailMessage:
        own, letter = self.options.address, EmailMessage(SENDING)
        if not mail.ADDRESS.fullmatch(address.conversation) or address.conversation == own:
            raise Rejected("That is not someone else's mail address.")
        root, subject = msgspec.json.decode(address.extra or '["", ""]', type=tuple[str, str])
        subject = re.sub(r"(?i)^(re: ?)+", "", subject).replace("=?", "= ?")
        letter["From"], letter["To"] = own, address.conversation
        letter["Subject"] = f"Re: {subject}" if subject else "A message from your agent"
        letter["Date"] = email.utils.formatdate(usegmt=True)
        letter["Auto-Submitted"] = "auto-replied" if address.reply_to else "auto-generated"
        letter["X-Auto-Response-Suppress"] = "All"
        name = f"paw.{mail.digest(f'{address.conversation}:{key}')}.{address.thread or 0}"
        letter.set_raw("Message-ID", f"<{name}@{own.partition('@')[2]}>")
        if chain := list(dict.fromkeys(filter(None, (root, address.reply_to)))):
            letter.set_raw("In-Reply-To", chain[-1])
            letter.set_raw("References", " ".join(chain))
        return letter

    def _submit(self, letter: EmailMessage | None) -> None:
        """With None, it only logs in."""
        options = self.options
        where, name = (options.smtp_host, options.smtp_port), options.address.partition("@")[2]
        security = options.smtp_security or ("starttls" if where[1] in (25, 587) else "tls")
        smtp = (
            smtplib.SMTP_SSL(*where, name, timeout=TIMEOUT_S, context=self._tls())
            if security == "tls"
            else smtplib.SMTP(*where, name, timeout=TIMEOUT_S)
        )
        with closing(smtp):
            if security == "starttls":
                smtp.starttls(context=self._tls())
            smtp.ehlo()
            if security != "none" or smtp.has_extn("auth"):
                smtp.login(options.username or options.address, options.password)
            try:
                if letter is not None:
                    data = letter.as_bytes(policy=IDS_WHOLE)
                    smtp.sendmail(options.address, [letter["To"].addresses[0].addr_spec], data)
            except smtplib.SMTPRecipientsRefused as error:
                raise _refusal(*next(iter(error.recipients.values()))) from None
            except smtplib.SMTPResponseException as error:
                raise _refusal(error.smtp_code, error.smtp_error) from None
            with suppress(OSError):  # it has been sent, whatever the answer
                smtp.quit()

    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.options.tls_ca_certs)


async def _blocking(work: Callable[..., T], *given: object) -> T:
    """It takes none of the threads that the daemon shares, and holds up no stop."""
    own = trio.CapacityLimiter(1)
    return await trio.to_thread.run_sync(work, *given, abandon_on_cancel=True, limiter=own)


async def _parsed(work: Callable[[bytes], T], data: bytes) -> T:
    try:
        return await _blocking(work, data)
    except mail.Unheard:
        raise
    except Exception as error:  # the parser fails in many ways, and no mail may block the next
        raise mail.Unheard(f"It cannot be read ({type(error).__name__}).") from None


@contextmanager
def _hung_up(imap: imaplib.IMAP4) -> Iterator[None]:
    try:
        yield
    finally:
        with suppress(OSError), closing(imap.sock):
            socket.socket.shutdown(imap.sock, socket.SHUT_RDWR)  # which ends a thread's read


def _ok(answer: tuple[str, list[Any]]) -> list[Any]:
    if answer[0] != "OK":
        raise Failure(f"The IMAP server says: {answer[1][-1]!r}")
    return answer[1]


def _newer(imap: imaplib.IMAP4, last: int) -> list[int]:
    _ok(imap.noop())
    imap.untagged_responses.clear()
    found = b" ".join(filter(None, _ok(imap.uid("SEARCH", "UID", f"{last + 1}:*"))))
    return sorted(uid for uid in map(int, found.split()) if uid > last)


def _fetch(imap: imaplib.IMAP4, uid: int, section: str, most: int) -> tuple[int, bytes]:
    """The size of the whole mail, and the start of that section."""
    parts = _ok(imap.uid("FETCH", str(uid), f"(RFC822.SIZE BODY.PEEK[{section}]<0.{most}>)"))
    words = b" ".join(each[0] if isinstance(each, tuple) else each or b"" for each in parts)
    data = next((each[1] for each in parts if isinstance(each, tuple)), None)
    if data is None or not (size := re.search(rb"RFC822\.SIZE (\d+)", words)):
        raise mail.Unheard("It has been deleted.")
    return int(size[1]), data


def _idle(imap: imaplib.IMAP4) -> bool:
    """Returns when there may be new mail. False if the connection is of no more use."""
    if "EXISTS" in imap.untagged_responses:
        return True
    imap.send(b"idle IDLE\r\n")
    imap.sock.settimeout(IDLE_S)
    until, is_idle, is_due, is_done = time.monotonic() + IDLE_S, False, False, False
    with suppress(TimeoutError):
        while line := imap.readline().upper():
            if line.startswith(b"IDLE "):
                if not line.startswith(b"IDLE OK"):
                    raise Failure("The IMAP server refuses IDLE. Set `idle` to false.")
                imap.sock.settimeout(TIMEOUT_S)
                return True
            is_idle |= line.startswith(b"+")
            is_due |= b" EXISTS" in line or time.monotonic() > until
            if is_idle and is_due and not is_done:
                imap.send(b"DONE\r\n")
                is_done = True
        raise Failure("The IMAP server has closed the connection.")
    return False


def _refusal(code: int, words: bytes | str) -> Failure:
    text = words if isinstance(words, str) else words.decode(errors="replace")
    return (Rejected if code >= 500 else Failure)(f"The SMTP server says: {code} {text}")


ADAPTER = Email
