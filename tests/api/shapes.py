"""What a client relies on in a chat stream: the kinds of frames, their order and their fields."""

from itertools import groupby


def kind_of(frame):
    parts = [frame.get("object"), frame.get("type"), frame.get("role"), frame.get("status")]
    return " ".join(filter(None, [*parts, "delta" if frame.get("delta") else None]))


def sequence_of(frames):
    """How finely text and arguments are cut is up to the model, so repeats count once."""
    return [kind for kind, _ in groupby(map(kind_of, frames))]


def fields_of(frames):
    """For each kind of frame, the dotted names of its fields, each with its JSON type."""
    found = {}
    for frame in frames:
        found.setdefault(kind_of(frame), set()).update(_fields(frame))
    return found


def _fields(value, path=""):
    for name, inner in value.items():
        kind = {int: "float"}.get(type(inner), type(inner).__name__)
        yield f"{path}{name}:{ {'float': 'number', 'NoneType': 'null'}.get(kind, kind) }"
        for item in inner if isinstance(inner, list) else [inner]:
            if isinstance(item, dict) and name != "output":  # it repeats the completed messages
                yield from _fields(item, f"{path}{name}.")
