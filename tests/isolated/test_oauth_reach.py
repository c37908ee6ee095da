"""The URLs that a server's OAuth metadata can make paw use."""

from unittest import mock

import httpx2
import pytest

from paw.drivers.oauth import reach
from paw.drivers.oauth.logins import Target
from paw.drivers.port import NeedsLogin
from paw.home.cards import Auth
from tests.support.authority import authority, begin, sign_in

PUBLIC, LAN = "93.184.216.34", "192.168.1.5"


@pytest.mark.parametrize(
    ("server", "issuer", "url", "addresses", "is_allowed"),
    [
        ("https://a.test", None, "https://b.test", [PUBLIC], True),
        ("https://a.test", None, "https://b.test", [], True),
        ("https://a.test", None, "http://b.test", [PUBLIC], False),
        ("https://a.test", None, "https://b.test", [PUBLIC, LAN], False),
        ("https://a.test", None, "https://b.test", ["127.0.0.1"], False),
        ("https://a.test", None, "https://b.test", [f"::ffff:{LAN}"], False),
        ("https://a.test", None, "https://b.test", ["64:ff9b::c0a8:105"], False),
        ("https://a.test", None, "http://a.test:81", ["127.0.0.1"], False),
        ("http://a.test", None, "http://a.test", [PUBLIC], False),
        ("http://a.test", None, "http://a.test", [LAN], True),
        ("https://a.test", None, "https://a.test:8443", [LAN], True),
        ("https://a.test", "http://b.test", "http://b.test", [LAN], True),
        (f"http://{LAN}", None, "https://b.test", ["192.168.1.6"], True),
        (f"http://{LAN}", None, "http://b.test", ["192.168.1.6"], False),
        (f"http://{LAN}", None, "https://b.test", ["fe80::1"], False),
        (f"http://{LAN}", None, "https://b.test", ["127.0.0.1"], False),
        ("http://localhost:1", None, "http://localhost:2", ["127.0.0.1", "::1"], True),
    ],
)
def test_what_is_refused(server, issuer, url, addresses, is_allowed):
    target = Target("it", f"{server}/mcp", Auth(kind="oauth", issuer=issuer))
    assert (reach.objection(target, httpx2.URL(f"{url}/token"), addresses) is None) == is_allowed


async def test_a_name_in_the_metadata_is_judged_by_its_address(driven):
    async def on_loopback(_):
        return ["127.0.0.1"]

    with authority(driven.server("web")) as web, authority(driven.server("inner")) as inner:
        web.root = web.issuer = web.root.replace("127.0.0.1", "a.test")
        web.url, hidden = (
            f"{web.root}/mcp",
            inner.root.replace("http://127.0.0.1", "https://b.test"),
        )
        driven.cards(web={"url": web.url})
        with mock.patch.object(reach, "_addresses", on_loopback):
            async with driven.running():
                web.metadata = {"token_endpoint": f"{hidden}/token"}
                with pytest.raises(NeedsLogin, match="private address"):
                    await sign_in(driven, "web", web.approve)
                for web.issuer in (hidden, inner.root):
                    with pytest.raises(NeedsLogin, match="private address"):
                        await begin(driven, "web")
        assert inner.paths == []
