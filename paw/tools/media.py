"""Showing media to the model, and a file to the user."""

import os
from collections.abc import Callable
from functools import partial
from typing import BinaryIO

from paw.governance.effects import Reads
from paw.governance.paths import copy_in, file_at, is_inside
from paw.journal.records import File, Media
from paw.tools import clips, images
from paw.tools.files import FilePath
from paw.tools.tool import Arguments, Output, Scope, tool


class View(Arguments, frozen=True):
    """Look at an image file."""

    image_path: FilePath


class Watch(Arguments, frozen=True):
    """Watch a video file."""

    video_path: FilePath


class Listen(Arguments, frozen=True):
    """Listen to an audio file."""

    audio_path: FilePath


class Send(Arguments, frozen=True):
    """Give the user a file to download."""

    file_path: FilePath


@tool(View, effects=lambda call: [Reads(call.image_path)])
async def view_image(call: View, scope: Scope) -> Output:
    return await _show(call.image_path, partial(images.prepare, tokens=scope.room), scope)


@tool(Watch, effects=lambda call: [Reads(call.video_path)], rank="on_demand")
async def view_video(call: Watch, scope: Scope) -> Output:
    return await _show(call.video_path, partial(clips.prepare, "video"), scope)


@tool(Listen, effects=lambda call: [Reads(call.audio_path)], rank="on_demand")
async def view_audio(call: Listen, scope: Scope) -> Output:
    return await _show(call.audio_path, partial(clips.prepare, "audio"), scope)


async def _show(path: str, prepare: Callable[[BinaryIO], Media], scope: Scope) -> Output:
    def view() -> Output:
        with file_at(scope.real(path)) as file:
            return Output(f"{path} follows.", images=(prepare(file),))

    return await scope.read(view)


@tool(Send, effects=lambda call: [Reads(call.file_path)])
async def send_file_to_user(call: Send, scope: Scope) -> Output:
    real = scope.real(call.file_path)
    name, root = os.path.basename(real), scope.grant.root

    def within_reach() -> str:
        """Only files of the work folder can be downloaded."""
        with file_at(real) as file:
            return real if is_inside(real, root) else copy_in(file, root, "sent", name)

    real = await scope.read(within_reach)
    return Output(f"Sent {name}.", files=(File(real, name),))
