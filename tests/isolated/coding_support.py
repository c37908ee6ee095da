"""A real daemon in coding mode."""

from contextlib import contextmanager

from tests.isolated.shell_support import boxed

PROJECT = "my [app] é"


@contextmanager
def coding(backend):
    """PATH has `box.programs` and the system, and so not the folder of paw's own Python."""
    with boxed(backend) as box:
        box.project, box.programs = box.owner / PROJECT, box.root / "programs"
        for folder in (box.project, box.programs):
            folder.mkdir()
        box.paw.environment["PATH"] = f"{box.programs}:/usr/local/bin:/usr/bin:/bin"
        box.paw.start()
        yield box
        assert box.paw.complaints() == []


def in_project(box, tool, answer=None, **arguments):
    box.paw.ask(f"/code {box.project}", chat := box.chat())
    return box.call(tool, arguments, answer, chat)
