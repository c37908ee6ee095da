import signal
import sqlite3
import ssl
import time
from contextlib import closing

import pytest

from paw.channels import mail
from paw.channels.adapters import email as adapter
from paw.channels.adapters.email import Cursor, Email, EmailOptions
from paw.channels.port import Address, Chunk, Failure, Rejected
from tests.channels import dovecot
from tests.channels.dovecot import BOT, PROOF, written
from tests.channels.suite import Conformance
from tests.support.model import script
from tests.support.outside import until

ANN = "ann@people.test"
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


@pytest.fixture(scope="module")
def platform():
    with dovecot.served() as served:
        yield served


class TestEmail(Conformance):
    def test_unproven_and_automatic_mail_is_not_heard_and_the_owner_is_told(self, stage, platform):
        who = stage.owner(allow_from=[BOT])
        platform.say(who, "not to be heard", proof=PROOF.replace("dmarc=pass", "dmarc=fail"))
        platform.say(who, "not to be heard", Auto_Submitted="auto-replied")
        platform.say(BOT, "not to be heard", proof=PROOF.replace("people", "bot"))
        platform.deliver(b'From: "\\\r\nTo: :;<\r\n\r\nnot to be heard')
        assert stage.settled(who) == platform.seen(BOT) == []
        assert not stage.was_asked("not to be heard")
        assert "no DMARC or DKIM pass" in stage.paw.home.log.read_text()
        with closing(sqlite3.connect(next(stage.paw.home.root.rglob("default/state.db")))) as db:
            assert len(db.execute("SELECT * FROM events WHERE id LIKE 'refused%'").fetchall()) == 2

    def test_a_reply_is_in_the_thread_and_goes_to_the_sender_alone(self, stage, platform):
        who, other, own = stage.owner(), platform.person(), f"<{'long' * 30}@people.test>"
        headers = {"Reply_To": other, "Cc": other, "Subject": "Grüße", "Message_ID": own}
        platform.say(who, script("hi"), References=None, **headers)
        [reply] = until(lambda: platform.mails(who))
        assert (reply["To"], reply["Cc"], platform.mails(other)) == (who, None, [])
        assert (reply["Subject"], reply["Auto-Submitted"]) == ("Re: Grüße", "auto-replied")
        assert dict(reply.raw_items())["In-Reply-To"] == own
        stage.settled(who, References=None, In_Reply_To=reply["Message-ID"])
        assert "Subject: Grüße" in str(stage.paw.model.requests[-1])

    def test_the_command_sets_it_up(self, stage, platform):
        keys = [f"{key}={value}" for key, value in platform.keys.items() if key != "password"]
        stage.paw.cli("channels", "remove", "-y", "email")
        done = stage.paw.cli("channels", "add", "email", *keys, input=f"{dovecot.PASSWORD}\n")
        assert "It works" in done.stdout, done.stderr
        stage.connected()

    def test_h9_replies_are_capped_also_across_a_restart(self, stage, platform):
        who = stage.owner(thread_replies_max=1)
        stage.settled(who)
        began = time.monotonic()
        assert stage.paw.kill(signal.SIGTERM) == 0
        assert time.monotonic() - began < 5
        platform.say(who, script("one too many"))
        stage.paw.start()
        assert stage.settled(who, References=None) == []


class Taken:
    def __init__(self, cursor, after_first):
        self.cursor, self.after_first = cursor, [after_first]

    async def ready(self, account):
        return self.cursor

    async def take(self, messages, cursor=None):
        if messages:
            raise StopAsyncIteration(messages[0])
        while self.after_first:
            self.after_first.pop()()


def made(platform, **keys):
    return Email(EmailOptions.model_validate(platform.keys | keys))


@pytest.mark.parametrize("cursor", [None, Cursor(validity=1).saved()])
async def test_the_backlog_is_passed_over_also_when_it_is_renumbered(platform, cursor):
    platform.say(ANN, "old")
    with pytest.raises(StopAsyncIteration, match="'new'"):
        await made(platform, idle=False, poll_s=0.05).run(
            Taken(cursor, lambda: platform.say(ANN, "new"))
        )


async def test_of_a_mail_that_is_too_large_only_that_is_told(platform, monkeypatch):
    monkeypatch.setattr(adapter, "MAIL_BYTES_MAX", 1000)
    with pytest.raises(StopAsyncIteration, match="was not read"):
        await made(platform).run(Taken(None, lambda: platform.say(ANN, "word " * 1000)))


async def test_tls_is_verified_and_plain_is_only_for_this_machine(platform):
    with pytest.raises(ssl.SSLCertVerificationError):
        await made(platform, tls_ca_certs=None).check()
    with pytest.raises(ssl.SSLCertVerificationError):
        await made(platform, tls_ca_certs=None).send(Address(ANN), Chunk("k", "x", None))
    with pytest.raises(ValueError, match="without TLS"):
        made(platform, smtp_host="mail.test", smtp_security="none")


async def test_only_a_lasting_refusal_is_final_and_a_repeat_has_the_same_id(platform):
    platform.refusals += "451 Later", "554 Never"
    sender, letter = made(platform), (Address(ANN), Chunk("k", "x", None))
    for kind in (Failure, Rejected):
        with pytest.raises(Failure) as caught:
            await sender.send(*letter)
        assert caught.type is kind
    assert await sender.send(*letter) == await sender.send(*letter)


def test_a_robot_that_keeps_starting_threads_is_capped_too():
    cursor = Cursor()
    for n in range(4):
        cursor.count(Address(ANN, str(n)), 1)
    with pytest.raises(mail.Unheard):
        cursor.count(Address(ANN, "new"), 1)


def is_heard(top="", **headers):
    try:
        data = top.encode() + written(ANN, "x", **headers).as_bytes()
        mail.vet(mail.parse(data), BOT, ["mx.bot.test"])
    except mail.Unheard:
        return False
    return True


@pytest.mark.parametrize(
    ("results", "proves"),
    [
        ("dmarc=pass (p=NONE (nested)) header.from=People.Test", True),
        ('dmarc=pass header.from="people.test"', True),
        ("dkim=pass header.d=people.test; dmarc=none header.from=people.test", True),
        ("dkim=pass header.i=@people.test", True),
        ("none", False),
        ("spf=pass smtp.mailfrom=people.test", False),
        ("dkim=pass header.d=other.test", False),
        ("dkim=pass header.d=people.test; dmarc=fail header.from=people.test", False),
        ("dmarc=pass header.from=people.test.other.test", False),
        ("dmarc=pass header.from=people.test; dmarc=fail header.from=people.test", False),
        ('spf=pass smtp.mailfrom="x; dmarc=pass header.from=people.test "@other.test', False),
        ("spf=pass (x; dmarc=pass header.from=people.test )", False),
        ("spf=pass (x); dmarc=pass header.from=people.test )", False),
        ("=?utf-8?q?x=3B_dmarc=3Dpass_header.from=3Dpeople.test?=", False),
    ],
)
def test_only_an_aligned_pass_in_the_topmost_header_proves_a_sender(results, proves):
    assert is_heard(f"Authentication-Results: mx.bot.test;\r\n {results}\r\n") is proves


@pytest.mark.parametrize(
    "how",
    [
        {"proof": None},
        {"top": "Authentication-Results: other.test; dmarc=pass header.from=people.test\r\n"},
        {"top": "From: bob@people.test\r\n"},
        {"From": f"{ANN}, bob@people.test"},
        {"From": f'"{ANN}" <eve@other.test>'},
        {"To": "bob@people.test"},
        {"To": "bob@people.test", "top": f"To: {BOT}\r\n"},
        {"From": "MAILER-DAEMON@people.test"},
        {"Precedence": "bulk"},
        {"List_Id": "<list.people.test>"},
        {"Return_Path": "<>"},
    ],
)
def test_mail_that_is_not_heard(how):
    assert is_heard(Auto_Submitted="no")
    assert not is_heard(**how)


REPLY = "In-Reply-To: <1@x>\nSubject: Re: Plan\n"
HTML = "Content-Type: text/html\n"
WROTE = "On Sat, 2 Jan 2027 at 10:00, <paw@bot.test> wrote:"


@pytest.mark.parametrize(
    ("head", "body", "text"),
    [
        ("Subject: Plan\n", "Go.", "Subject: Plan\n\nGo."),
        ("Subject: /status\n", "", "/status"),
        ("Subject: Plan\n", "/approve ab12cd34\nAnn\n", "/approve ab12cd34"),
        (REPLY, "/answer ab12cd34 one\ntwo\n\nAnn", "/answer ab12cd34 one\ntwo"),
        (REPLY, "/etc/hosts is gone\n\nHelp", "/etc/hosts is gone\n\nHelp"),
        (REPLY, f"{WROTE}\n> May I?\n\n/deny ab12cd34\n-- \nAnn", "/deny ab12cd34"),
        (REPLY, f"{WROTE}\n> /approve ab12cd34\n", ""),
        (REPLY, f"Yes.\n\nSent from my iPhone\n\n{WROTE}\n\n> Old\n", "Yes."),
        (REPLY, "Yes.\n\nOn Sat at 10:00, <paw@bot.test>\nwrote:\n> Old\n", "Yes."),
        (REPLY, "> Tea?\nYes.\n> Cake?\nNo.", "> Tea?\nYes.\n> Cake?\nNo."),
        (REPLY, f"Yes.\n\n{'_' * 32}\nFrom: paw\nSent: today\n\nOld", "Yes."),
        (REPLY + HTML, '<p>/deny ab12cd34</p><div class="gmail_quote">Old</div>', "/deny ab12cd34"),
        (HTML, "<title>T</title><style>p{}</style>A <b>b</b> &amp; ü", "A **b** & ü"),
        ("Content-Type: text/plain; format=flowed\n", "one \ntwo", "one two"),
        ("Content-Type: text/plain; charset=gb2312\n", "喆你好".encode("gbk"), "喆你好"),
        ("Content-Type: text/plain; charset=x-odd\n", b"caf\xe9", "café"),
    ],
)
def test_what_a_mail_says(head, body, text):
    data = f"From: {ANN}\n{head}\n".encode() + (body if isinstance(body, bytes) else body.encode())
    assert mail.read(mail.parse(data), "1").text == text


def test_a_mail_in_a_mail_is_an_attachment_and_an_alternative_is_none():
    outer = written(ANN, "See this")
    outer.add_alternative("<p>See this</p>", "html")
    outer.add_attachment(written("bob@people.test", "/approve ab12cd34"))
    read = mail.read(mail.parse(outer.as_bytes()), "1")
    assert (read.text, [each.name for each in read.attachments]) == ("See this", ["message.eml"])
