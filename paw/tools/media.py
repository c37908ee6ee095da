"""Showing an image to the model, and a file to the user."""

import os

from paw.governance.effects import Reads
from paw.governance.paths import copy_in, file_at, is_inside
from paw.journal.records import File
from paw.tools import images
from paw.tools.files import FilePath
from paw.tools.tool import Arguments, Output, Scope, tool


class View(Arguments, frozen=True):
    """Look at an image file."""

    image_path: FilePath


class Send(Arguments, frozen=True):
    """Give the user a file to download."""

    file_path: FilePath


@tool(View, effects=lambda call: [Reads(call.image_path)])
async def view_image(call: View, scope: Scope) -> Output:
    def view() -> Output:
        with file_at(scope.real(call.image_path)) as file:
            return Output(f"{call.image_path} follows.", images=(images.prepare(file),))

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
