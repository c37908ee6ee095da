"""Turning an image file into one that every provider takes, at a size worth its tokens."""

import base64
import io
import math
from typing import BinaryIO

from paw.errors import Invalid, TooLarge
from paw.journal.records import Image

SIDE_MIN, SIDE_MAX = 256, 1568
PIXELS_PER_TOKEN = 750
PIXELS_MAX = 80_000_000
PNG_BYTES_MAX = 1_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")


def prepare(file: BinaryIO, tokens: int | None = None) -> Image:
    """Upright, scaled down and without metadata such as where it was taken."""
    import PIL.Image  # only when needed: it takes 30 ms and 8 MiB
    import PIL.ImageOps

    try:
        with PIL.Image.open(file, formats=FORMATS) as source:
            if source.width * source.height > PIXELS_MAX:
                raise PIL.Image.DecompressionBombError
            kind = "jpeg" if source.format in ("JPEG", "MPO") else "png"
            image: PIL.Image.Image = source
            if source.mode.startswith("I;16"):  # converting would clip all but black to white
                image = source.convert("I").point(lambda value: value / 256)
            share = (
                math.sqrt(tokens * PIXELS_PER_TOKEN / (source.width * source.height))
                if tokens
                else 1
            )
            side = min(SIDE_MAX, max(SIDE_MIN, int(share * max(source.size))))
            image.thumbnail((side, side))
            upright = PIL.ImageOps.exif_transpose(image).convert("RGBA")
    except PIL.Image.DecompressionBombError:
        raise TooLarge(f"An image has at most {PIXELS_MAX:,} pixels.") from None
    except (OSError, ValueError, SyntaxError):
        raise Invalid(f"That is not a readable image ({', '.join(FORMATS)}).") from None
    flat, out = PIL.Image.new("RGB", upright.size, "white"), io.BytesIO()
    flat.paste(upright, mask=upright)
    flat.save(out, kind, quality=85)
    if kind == "png" and out.tell() > PNG_BYTES_MAX:
        kind, out = "jpeg", io.BytesIO()
        flat.save(out, kind, quality=85)
    url = f"data:image/{kind};base64,{base64.b64encode(out.getvalue()).decode()}"
    return Image(url, max(85, flat.width * flat.height // PIXELS_PER_TOKEN))
