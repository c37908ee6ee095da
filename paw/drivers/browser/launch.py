"""Finding the server and Chromium, and the sandbox in which they start."""

import json
import os
import shutil

from msgspec import Struct

from paw import builtin
from paw.disk import replacing
from paw.drivers.line import Line, Site
from paw.errors import Invalid
from paw.governance import paths
from paw.sandbox.launcher import Confinement
from paw.sandbox.warden.plan import PROXY_PORT, Plan


class Preset(Struct, frozen=True):
    server: str
    package: str
    browsers: tuple[str, ...]
    options: tuple[str, ...]
    flags: tuple[str, ...]
    services: frozenset[str]
    unasked: frozenset[str]
    asking: frozenset[str]


def preset() -> Preset:
    return builtin.load("browser", Preset)


def profile(site: Site) -> str:
    return f"{site.folder}/profile"


def output(site: Site) -> str:
    """Also where the server runs, since it opens no file for a page outside that folder."""
    return f"{site.folder}/output"


def plan(line: Line, box: Confinement, _own: dict[str, str]) -> Plan:
    site = line.site
    path = site.settings.environment.get("PATH", os.defpath)
    chromium, server = _chromium(path), _server(path)
    if not box.backend.startswith("bubblewrap"):
        raise Invalid(
            "The browser needs the bubblewrap sandbox, since Chromium cannot start in the others. "
            "Install it, as with `apt install bubblewrap`, and restart paw. "
            + " ".join(box.failures)
        )
    launch = {
        "executablePath": chromium,
        "args": preset().flags,
        "proxy": {"server": f"http://127.0.0.1:{PROXY_PORT}", "bypass": "<-loopback>"},
    }
    config = {
        "browser": {
            "browserName": "chromium",
            "userDataDir": profile(site),
            "launchOptions": launch,
        },
        "outputDir": output(site),
    }
    with (
        paths.folder_at(output(site), create=True),
        paths.folder_at(site.folder) as folder,
        replacing(folder, "config.json") as file,
    ):
        file.write(json.dumps(config).encode())
    argv = [*server, f"--config={site.folder}/config.json", *preset().options]
    own = {name: site.fill(value) for name, value in site.card.env.items()}
    reads = [_installation(program) for program in (chromium, server[0])]
    argv += map(site.fill, site.card.args)
    return line.confined(box, argv, own, reads, [])._replace(cwd=output(site))


def _chromium(path: str) -> str:
    for name in preset().browsers:
        found = shutil.which(name, path=path)
        if found and os.path.basename(real := os.path.realpath(found)) != "snap":
            return real
    raise Invalid(
        "Neither Chromium nor Chrome is on the daemon's PATH. Install one, as with "
        "`apt install chromium`. A snap cannot run in the sandbox."
    )


def _server(path: str) -> list[str]:
    if shutil.which("node", path=path):
        if installed := shutil.which(preset().server, path=path):
            return [os.path.realpath(installed)]
        if npx := shutil.which("npx", path=path):
            # After a bare --no-audit, npx would keep the server's options for itself.
            quiet = ("--prefer-offline=true", "--audit=false", "--update-notifier=false")
            return [os.path.realpath(npx), "-y", *quiet, preset().package]
    raise Invalid(
        "The browser needs Node.js with npx on the daemon's PATH. Install them, as with "
        "`apt install nodejs npm`."
    )


def _installation(program: str) -> str:
    """The folder that holds what a program needs."""
    above, modules, _ = program.partition("/node_modules/")
    return f"{above}/node_modules" if modules else os.path.dirname(program)
