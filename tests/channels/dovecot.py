"""Real Dovecot over TLS, and aiosmtpd with STARTTLS and a login."""

import asyncio
import email
import email.policy
import grp
import imaplib
import itertools
import ssl
from contextlib import closing, contextmanager
from email.message import EmailMessage

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.channels import servers
from tests.channels.suite import Platform, Seen

BOT, PASSWORD = "paw@bot.test", "the-mail-password"
PROOF = "mx.bot.test; spf=pass smtp.mailfrom=people.test; dmarc=pass header.from=people.test"
CONFIG = """
base_dir = {root}/run
state_dir = {root}/state
log_path = {root}/log
protocols = imap
listen = 127.0.0.1
ssl_cert = <{root}/server.pem
ssl_key = <{root}/server.pem
default_internal_user = {user}
default_login_user = {user}
default_internal_group = {group}
first_valid_uid = 1
mail_location = maildir:{root}/mail
mail_fsync = never
mail_max_userip_connections = 100
auth_failure_delay = 0
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={root}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {plain}
  }}
  inet_listener imaps {{
    port = {port}
  }}
}}
"""
numbers = itertools.count()


def written(who, text, *, proof=PROOF, **headers):
    mail = EmailMessage(email.policy.SMTP.clone(max_line_length=998))
    usual = {"From": who, "To": BOT, "Message_ID": f"<{next(numbers)}@people.test>"}
    for key, value in ({"Authentication_Results": proof} | usual | headers).items():
        if value:
            mail[key.replace("_", "-")] = value
    mail.set_content(text)
    return mail


class Mailbox(Platform):
    name, limit = "email", 100_000
    can = frozenset(("files", "redelivery", "offline"))

    def __init__(self):
        self.sent, self.refusals = [], []

    def person(self):
        return f"p{next(numbers)}@people.test"

    def say(self, who, text, *, file=None, **headers):
        """Each person keeps to one thread, unless the headers say otherwise."""
        mail = written(who, text, **{"References": f"<first.{who}>"} | headers)
        if file:
            mail.add_attachment(file[2], *file[1].split("/"), filename=file[0])
        self.deliver(mail.as_bytes())
        return mail

    def deliver(self, data):
        self.last = data
        assert self.imap.append("INBOX", None, None, data)[0] == "OK"

    def again(self):
        self.deliver(self.last)

    def mails(self, who):
        return [mail for recipients, mail in self.sent if who in recipients]

    def seen(self, where):
        return [
            Seen(file=(part.get_filename(), part.get_content()))
            if (part := next(mail.iter_attachments(), None))
            else Seen(mail.get_content().replace("\r\n", "\n").strip())
            for mail in self.mails(where)
        ]

    def drop(self):
        self.wire.cut()

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            return self.refusals.pop(0)
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.sent.append((envelope.rcpt_tos, mail))
        return "250 OK"


def _login(server, session, envelope, mechanism, given):
    return AuthResult(success=tuple(given) == (BOT.encode(), PASSWORD.encode()), handled=False)


@contextmanager
def served():
    dovecot, platform = servers.program("dovecot"), Mailbox()
    port, plain = servers.free_port(), servers.free_port()
    with servers.folder() as root:
        names = {"user": servers.USER.pw_name, "group": grp.getgrgid(servers.USER.pw_gid).gr_name}
        (root / "conf").write_text(
            CONFIG.format(root=root, port=port, plain=plain, password=PASSWORD, **names)
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(root / "server.pem")
        smtp = Controller(
            platform,
            "127.0.0.1",
            servers.free_port(),
            loop=asyncio.SelectorEventLoop(),  # trio-asyncio's cannot move to a thread
            server_hostname="mx.bot.test",
            tls_context=tls,
            require_starttls=True,
            auth_required=True,
            authenticator=_login,
        )
        with (
            servers.running(root, port, dovecot, "-F", "-c", root / "conf"),
            closing(servers.Wire(port)) as platform.wire,
            imaplib.IMAP4("127.0.0.1", plain) as platform.imap,
        ):
            platform.imap.login(BOT, PASSWORD)
            platform.keys = {
                "address": BOT,
                "password": PASSWORD,
                "authserv_id": "mx.bot.test",
                "imap_host": "127.0.0.1",
                "imap_port": platform.wire.port,
                "smtp_host": "127.0.0.1",
                "smtp_port": smtp.port,
                "smtp_security": "starttls",
                "tls_ca_certs": str(root / "ca.pem"),
            }
            platform.wrong = {"password": "wrong"}
            smtp.start()
            try:
                yield platform
            finally:
                smtp.stop()
