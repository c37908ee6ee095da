"""What `agent.yaml` may say of a driver. A card refers to secrets, and holds none."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic_core import PydanticCustomError

from paw.errors import Invalid
from paw.home.fields import Count, Lower, Many, Name, Section, lower_case, spelling, split_url
from paw.home.policy import HostPattern, PathPattern

CARDS_MAX = 100
NAME = re.compile(r"(?!.*__)[A-Za-z]([A-Za-z0-9_-]{0,38}[A-Za-z0-9])?")
NAME_RULE = "a name starts with a letter, and has up to 40 letters, digits, - and single _"
REFERENCE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)\}|^env:([A-Za-z_]\w*)$", re.ASCII)
BINDING = re.compile(r"\$\{auth\.(\w+)\}")  # what a credential yields

_WORD = "keys?|token|pass|pwd|pat|credentials?|authorization|cookie"
_ENDING = "(api|access|auth|bot|private|refresh|secret)(key|token)|secret|pass(wd|word|phrase)"
_PUBLIC = "(cache|issue|partition|primary|project|public|sort|space)[_-]keys?"
SECRET_NAME = re.compile(
    rf"(?i)(?!(.*[_-])?{_PUBLIC}$)((.*[_-])?({_WORD})|.*({_ENDING}))([_-]?\d+)?"
)
_BEARER = re.compile(r"(?i)bearer +\S+|basic +(?=.*[\d=])[a-z\d+/=]{8,}")  # whatever its name
_PATH = re.compile(r"(?![A-Za-z\d+/]{40,}=*$)[~.]?/")  # a key in base64 can start with a slash
# A secret inside a longer value is the group `value`, and `name` says what it is.
_IN_URL = (
    re.compile(r"\b(?P<name>[a-z][a-z0-9+]*)://[^/\s:@]*:(?P<value>[^/\s]+)@"),
    re.compile(r"\b(?P<name>https?)://(?P<value>[\w-]{20,})@"),
)
_WITHIN = (
    *_IN_URL,
    re.compile(r"; *(?P<name>\w+)=(?P<value>[^;\s]+)"),
    re.compile(r"((^|\s)(--env=|-*)|[?&])(?P<name>\w[\w-]*)=(?P<value>[^\s&#]+)"),
    re.compile(r"(^|\s)--(?P<name>[\w-]+)\s+(?P<value>[^\s-]\S*)"),
    re.compile(r'"(?P<name>[\w-]+)": *"((?i:bearer|basic|token) +)?(?P<value>[^"]+)'),
    re.compile(r"^(?P<name>[\w-]+): *((?i:bearer|basic|token) +)?(?P<value>\S.*)$"),
)
_TRANSPORTS = {"http": "streamable_http", "streamablehttp": "streamable_http"}

Keep = Callable[[str, str], str]
"""Takes what a secret is called and its value, and gives the text that stands for it."""


def _transport(value: object) -> object:
    return _TRANSPORTS.get(spelling(value), spelling(value))


def _text(value: object) -> object:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else value


def _words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


def _endpoint(text: str) -> str:
    parts = split_url(REFERENCE.sub("1", text))
    if not REFERENCE.match(text) and (parts is None or parts.scheme not in ("http", "https")):
        raise ValueError("write a URL that starts with http:// or https://")
    return text


Text = Annotated[
    str,
    BeforeValidator(_text),
    Field(max_length=65_536, pattern="^[^\0]*$"),
]
Variable = Annotated[str, Field(pattern=r"^[^=\s\x00]{1,200}$")]
Header = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]{1,200}$")]
Paths = Annotated[tuple[PathPattern, ...], Many, Field(max_length=64)]


Address = Annotated[Text, AfterValidator(_endpoint)]
_CLIENT = ("client_id", "client_secret", "private_key", "algorithm", "scope", "issuer")
_AUTH_KEYS = {
    "none": (),
    "static": ("token", "username", "password"),
    "oauth2_cc": (*_CLIENT, "token_endpoint"),
    "oauth2_auth_code": (*_CLIENT, "token_endpoint", "authorization_endpoint", "redirect_uri"),
    "ak_sk": ("access_key", "secret_key", "ref"),
}
_KINDS = {"oauth": "oauth2_auth_code", "oauth2": "oauth2_auth_code"}


class Auth(Section):
    kind: Annotated[
        Literal["none", "static", "oauth2_cc", "oauth2_auth_code", "ak_sk"],
        BeforeValidator(lambda given: _KINDS.get(spelling(given), spelling(given))),
    ] = Field("static", description="none, static, oauth2_auth_code, oauth2_cc or ak_sk.")
    token: Text | None = Field(None, description="Sent as a bearer token.")
    username: Text | None = Field(
        None, description="With `password`, sent as basic authentication."
    )
    password: Text | None = Field(None, description="See `username`.")
    client_id: Text | None = Field(None, description="An OAuth client that you have registered.")
    client_secret: Text | None = Field(None, description="That client's secret.")
    private_key: Text | None = Field(None, description="Its PEM key, in place of a secret.")
    algorithm: Literal["RS256", "PS256", "ES256", "ES384", "EdDSA"] = Field(
        "RS256", description="What `private_key` signs with."
    )
    scope: Text | None = Field(None, description="The scopes to ask for, with spaces between.")
    issuer: Address | None = Field(None, description="The only authorization server to use.")
    token_endpoint: Address | None = Field(None, description="Given, nothing is discovered.")
    authorization_endpoint: Address | None = Field(
        None, description="Where to sign in, if `token_endpoint` is given."
    )
    redirect_uri: Annotated[Address, Field(pattern="^[^{#]*$")] | None = Field(
        None, description="Where the browser goes after signing in."
    )
    access_key: Text | None = Field(None, description="The key that ak_sk sends.")
    secret_key: Text | None = Field(None, description="The key that ak_sk signs with.")
    ref: Text | None = Field(None, description="What ak_sk signs after the key and the time.")

    @classmethod
    def of(cls, kind: str) -> Self:
        return cls.model_validate({"kind": kind})

    @property
    def is_machine(self) -> bool:
        """It gets OAuth tokens with no person."""
        return self.kind == "oauth2_cc"

    @property
    def is_discovered(self) -> bool:
        return not self.token_endpoint

    def filled(self, fill: Callable[[str], str]) -> Self:
        values = {key: fill(value) for key, value in self if value}
        for key in ("issuer", "token_endpoint", "authorization_endpoint"):
            parts = split_url(values.get(key, ""))
            if key in values and (parts is None or parts.scheme not in ("http", "https")):
                raise Invalid(f"auth.{key} is not a URL that starts with http:// or https://.")
        return self.model_copy(update=values)

    def check(self, texts: Collection[str], *, is_remote: bool) -> None:
        """Against the card's headers or variables."""
        bound = {name for text in texts for name in BINDING.findall(text)}
        has_token = self.token or self.kind.startswith("oauth2")
        yielded = {"access_token"} if has_token else set()
        yielded |= {"access_key", "timestamp", "signature"} if self.kind == "ak_sk" else set()
        if unknown := sorted(bound - yielded):
            raise ValueError(f"its auth yields no {unknown[0][:40]}")
        if self.kind == "ak_sk" and "signature" not in bound:
            raise ValueError("ak_sk needs a header or a variable with ${auth.signature}")
        if self.kind.startswith("oauth2") and not is_remote and (self.is_discovered or not bound):
            raise ValueError(
                "a command needs auth.token_endpoint, and a variable with ${auth.access_token}"
            )

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        given = set(self.model_dump(exclude_defaults=True)) - {"kind"}
        if misplaced := sorted(given - set(_AUTH_KEYS[self.kind])):
            raise ValueError(f"{misplaced[0]} does not go with the kind {self.kind}")
        needed = {"access_key", "secret_key"} if self.kind == "ak_sk" else set()
        if self.is_machine and not self.private_key:
            needed.add("client_secret")
        if not self.is_machine and (self.token_endpoint or self.authorization_endpoint):
            needed |= {"token_endpoint", "authorization_endpoint"}
        if self.is_machine or given & {"client_secret", "private_key", "token_endpoint"}:
            needed.add("client_id")
        if missing := sorted(needed - given):
            raise ValueError(f"this also needs {' and '.join(missing)}")
        return self


class Card(Section):
    protocol: Name = Field("mcp", description="mcp, or one that a plugin adds.")
    preset: Annotated[Literal["browser"] | None, Lower] = Field(
        None, description="browser, in the place of a command."
    )
    name: str = Field("", max_length=200, description="What it is called, if not by its key.")
    description: str = Field("", max_length=10_000, description="What it is for.")
    enabled: bool = Field(True, description="A disabled one is not started, and has no tools.")
    transport: Annotated[
        Literal["stdio", "streamable_http", "sse"] | None, BeforeValidator(_transport)
    ] = Field(
        None, description="stdio, streamable_http or sse. It follows from `command` or `url`."
    )
    command: Text | None = Field(None, description="The program of a local server.")
    args: Annotated[tuple[Text, ...], BeforeValidator(_words)] = Field(
        (), max_length=256, description="Its arguments."
    )
    cwd: Text | None = Field(None, description="Where it runs, if not in a folder of its own.")
    env: dict[Variable, Text] = Field({}, max_length=256, description="Its variables.")
    url: Annotated[Text, AfterValidator(_endpoint)] | None = Field(
        None, description="The address of a remote server."
    )
    headers: dict[Header, Text] = Field({}, max_length=64, description="Sent with each request.")
    auth: Auth | None = None
    sandbox: bool | None = Field(
        None, description="Whether it is confined. It is if the card names the agent's files."
    )
    read: Paths = Field((), description="What it may read in its sandbox.")
    write: Paths = Field((), description="What it may change in its sandbox.")
    hosts: Annotated[tuple[HostPattern, ...], Many] = Field(
        (),
        max_length=64,
        description="What it may reach from its sandbox, besides what policy allows.",
    )
    tools: Annotated[tuple[str, ...], Many] | None = Field(
        None, description="The only ones of its tools that are offered."
    )
    timeout_s: Count = Field(120, ge=1, le=86_400, description="How long a call may be silent.")
    connect_s: Count = Field(60, ge=1, le=600, description="How long it may take to start.")
    idle_s: Count = Field(1800, description="How long it stays up unused; 0 is for ever.")

    @property
    def route(self) -> str:
        if self.transport or not self.url:
            return self.transport or "stdio"
        return (
            "sse" if self.url.partition("?")[0].rstrip("/").endswith("/sse") else "streamable_http"
        )

    @property
    def endpoint(self) -> str:
        """All that its connection depends on."""
        return self.model_dump_json(exclude={"name", "description", "tools"}, exclude_defaults=True)

    @property
    def references(self) -> list[str]:
        return sorted(
            {a or b for text in _texts(self.model_dump()) for a, b in REFERENCE.findall(text)}
        )

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.preset and (self.command or self.url or self.cwd or self.sandbox is False):
            raise ValueError("a preset has its own command, folder and sandbox")
        if bool(self.command or self.preset) == bool(self.url):
            raise ValueError("a driver has either a command or a url")
        if (self.route == "stdio") == bool(self.url):
            raise ValueError("stdio goes with a command, and the other transports with a url")
        local = ("args", "cwd", "env", "sandbox", "read", "write", "hosts")
        if misplaced := [key for key in (local if self.url else ["headers"]) if getattr(self, key)]:
            raise ValueError(f"{misplaced[0]} goes with {'a command' if self.url else 'a url'}")
        if self.sandbox is False and (self.read or self.write or self.hosts):
            raise ValueError("read, write and hosts need the sandbox")
        (self.auth or Auth.of("none")).check(
            (self.headers | self.env).values(), is_remote=bool(self.url)
        )
        without_secrets(self.model_dump(), _refuse)
        return self


def without_secrets(card: Mapping[str, Any], keep: Keep) -> dict[str, Any]:
    """The card's keys, with what `keep` gives in the place of each secret that is written out."""

    def kept(name: str, value: str) -> str:
        is_none = _PATH.match(value) or lower_case(value) in ("", "true", "false")
        refers = REFERENCE.search(value) or BINDING.search(value)
        return value if is_none or refers else keep(name, value)

    def within(found: re.Match[str]) -> str:
        name, in_url = found["name"], found.re in _IN_URL
        if not (in_url or SECRET_NAME.fullmatch(name)) or REFERENCE.search(found["value"]):
            return found[0]
        start, end = found.start("value") - found.start(), found.end("value") - found.start()
        if re.fullmatch(r"""(["']).*\1""", found["value"]):  # the quotes are a command line's
            start, end = start + 1, end - 1
        new = kept(f"{name}_password" if in_url else name, found[0][start:end])
        return f"{found[0][:start]}{new}{found[0][end:]}"

    def cleaned(name: object, value: object) -> object:
        if isinstance(value, dict):
            return {key: cleaned(key, inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):  # an option names the argument after it
            options = [a if str(a).startswith("--") else "" for a in ("", *value)]
            return [
                cleaned(str(option).lstrip("-"), a)
                for option, a in zip(options, value, strict=False)
            ]
        if not isinstance(value, str) or re.fullmatch(r"--[\w-]*", value):
            return value
        if SECRET_NAME.fullmatch(str(name)) or _BEARER.fullmatch(value.strip()):
            scheme, rest = re.findall(r"(?is)^((?:bearer|basic|token) +)?(.*)", value.strip())[0]
            return scheme + kept(str(name) or "token", rest)
        for pattern in _WITHIN:
            value = pattern.sub(within, value)
        return value

    places = ("command", "args", "env", "url", "headers", "auth")
    return {key: cleaned("", v) if spelling(key) in places else v for key, v in card.items()}


def _refuse(name: str, _: str) -> str:
    raise ValueError(
        f"{name[:40]} looks like a secret; store it with `paw secrets set NAME`, "
        f"and write ${{NAME}}"
    )


def _texts(value: object) -> list[str]:
    if isinstance(value, dict | list | tuple):
        inner = value.values() if isinstance(value, dict) else value
        return [text for each in inner for text in _texts(each)]
    return [value] if isinstance(value, str) else []


def _named(data: object) -> object:
    """A name stays as it is typed, since the names of its tools begin with it."""
    seen: set[str] = set()
    for key in data if isinstance(data, dict) else ():
        if not NAME.fullmatch(key):
            raise PydanticCustomError("key", NAME_RULE, {"key": key})
        if spelling(key) in seen:
            raise PydanticCustomError("key", "this key is given twice", {"key": key})
        seen.add(spelling(key))
    return data


Cards = Annotated[dict[str, Card], BeforeValidator(_named), Field(max_length=CARDS_MAX)]
