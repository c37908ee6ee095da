"""view_image, send_file_to_user, get_current_time and set_user_timezone."""

import base64
import io
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import PIL.Image

from paw.journal.records import File
from paw.tools import images
from tests.tools.helpers import fill, results, use


async def seen(inside, name):
    await use(inside, "view_image", image_path=name)
    url = inside.model.requests[-1]["messages"][-1]["content"][1]["image_url"]["url"]
    kind, _, data = url.partition(";base64,")
    image = PIL.Image.open(io.BytesIO(base64.b64decode(data)))
    assert kind == f"data:image/{image.format.lower()}"
    return image


async def test_a_photo_arrives_upright_smaller_and_without_metadata(inside):
    exif = PIL.Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Camera"  # turned by a quarter
    PIL.Image.new("RGB", (3136, 200)).save(inside.files / "a.JPG", exif=exif)
    async with inside.running():
        image = await seen(inside, "a.JPG")
    assert (image.format, image.size, dict(image.getexif())) == ("JPEG", (100, 1568), {})


async def test_transparent_and_16_bit_images_keep_their_look(inside):
    PIL.Image.new("RGBA", (2, 2)).save(inside.files / "clear.png")
    PIL.Image.new("I;16", (4000, 8), 0x8000).save(inside.files / "scan.png")
    async with inside.running():
        assert (await seen(inside, "clear.png")).getpixel((0, 0)) == (255, 255, 255)
        assert (await seen(inside, "scan.png")).getpixel((0, 0)) == (128, 128, 128)


async def test_what_is_no_usable_image_is_refused(inside, monkeypatch):
    PIL.Image.effect_noise((64, 64), 50).save(whole := inside.files / "a.png")
    fill(inside.files, {"cut.png": whole.read_bytes()[:500], "text.png": "<svg/>"})
    async with inside.running():
        for name in ("cut.png", "text.png"):
            assert "not a readable" in await use(inside, "view_image", "error", image_path=name)
        monkeypatch.setattr(images, "PIXELS_MAX", 4000)
        assert "4,000 pixels" in await use(inside, "view_image", "error", image_path="a.png")


async def test_only_a_file_that_exists_is_sent(inside):
    fill(inside.files, {"d/ü 1.pdf": b"\0"})
    calls = [("send_file_to_user", {"file_path": name}) for name in ("d/ü 1.pdf", "d", "none")]
    async with inside.running():
        sent, *others = await results(inside, *calls)
    assert sent.files == (File(str(inside.files / "d/ü 1.pdf"), "ü 1.pdf"),)
    assert [(result.state, result.files) for result in others] == [("error", ())] * 2


async def test_the_time_is_told_in_the_zone_that_was_saved(inside):
    async with inside.running():
        await use(inside, "set_user_timezone", timezone_name="asia/kathmandu")
        assert "Europe/Berlin" in await use(inside, "set_user_timezone", "error", timezone_name="x")
        before = datetime.now(UTC).replace(microsecond=0)
        _, day, time, zone = (await use(inside, "get_current_time")).split()
    assert inside.home.config.read_text() == f"timezone: {zone}\n" == "timezone: Asia/Kathmandu\n"
    told = datetime.fromisoformat(f"{day} {time}").replace(tzinfo=ZoneInfo(zone))
    assert before <= told <= datetime.now(UTC)
