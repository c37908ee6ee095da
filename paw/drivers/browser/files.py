"""The browser's folder. Its sandbox can change all of it, so no link in it is followed."""

import fcntl
import os
import re
import shutil
from contextlib import suppress

import trio

from paw.drivers.browser import launch
from paw.drivers.line import Site
from paw.drivers.port import Blob, Result
from paw.governance import paths

FILE_BYTES_MAX = 50 * 2**20
CHROMIUMS_LOCKS = ("SingletonLock", "SingletonSocket", "SingletonCookie")

_SNAPSHOT = re.compile(r"^- \[Snapshot\]\((?:\./)?(page-[\w.-]+\.yml)\)$", re.MULTILINE)
_DOWNLOAD = re.compile(r'^- Downloaded file .* to "(?:\./)?([^/\n\0]+)"$', re.MULTILINE)
_OTHER_LINKS = re.compile(r"^- (New console entries|\[Screenshot of ).*\n?", re.MULTILINE)


async def claim(site: Site, folder: int) -> None:
    """Waits for an earlier connection to end. The profile is ours until `folder` is closed."""
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        await trio.sleep(0.05)
    await trio.to_thread.run_sync(_tidy, site)


def _tidy(site: Site) -> None:
    """Chromium's lock names a process id, which in a new sandbox is often that of another."""
    with paths.folder_at(launch.profile(site), create=True) as profile:
        for name in CHROMIUMS_LOCKS:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=profile)
    with paths.folder_at(launch.output(site), create=True) as output:
        for name in os.listdir(output):
            shutil.rmtree(name, ignore_errors=True, dir_fd=output)
            with suppress(OSError):
                os.unlink(name, dir_fd=output)


def with_contents(site: Site, result: Result) -> Result:
    """The server links to files that the agent cannot read."""
    blobs = list(result.blobs)

    def snapshot(found: re.Match[str]) -> str:
        if (data := _take(site, found[1])) is None:
            return "- It cannot be read. Take another."
        return f"```yaml\n{data.decode(errors='replace')}\n```"

    def download(found: re.Match[str]) -> str:
        if (data := _take(site, found[1])) is None:
            return f"- The download {found[1]} is gone, or is over {FILE_BYTES_MAX >> 20} MiB."
        blobs.append(Blob("application/octet-stream", data, found[1]))
        return f"- Downloaded {found[1]}"

    text = _DOWNLOAD.sub(download, _OTHER_LINKS.sub("", result.text))
    return Result(_SNAPSHOT.sub(snapshot, text), tuple(blobs), result.failed)


def _take(site: Site, name: str) -> bytes | None:
    with suppress(OSError), paths.folder_at(launch.output(site)) as output:
        with paths.file_in(output, name) as file:
            data = file.read(FILE_BYTES_MAX + 1)
        os.unlink(name, dir_fd=output)
        return data if len(data) <= FILE_BYTES_MAX else None
    return None
