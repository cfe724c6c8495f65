"""Photos past a provider's limits are scaled in the request, and nowhere else."""

import io

import numpy as np
import PIL.Image
import pytest

from rig_nb.inputs.attachments import attachment
from rig_nb_providers.remote.images import fit_images
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Message, ToolResult
from rig_nb_providers.types.request import CompletionRequest


def saved(picture, kind, **options):
    picture.save(buffer := io.BytesIO(), kind, **options)
    return attachment(buffer.getvalue())


@pytest.fixture(scope="module")
def photo():
    noise = np.random.RandomState(0).randint(0, 256, (1500, 2000, 3), "uint8")
    sideways = PIL.Image.Exif()
    sideways[0x0112] = 6
    return saved(PIL.Image.fromarray(noise), "JPEG", quality=100, exif=sideways)


async def sent(image, provider="anthropic", model="claude-sonnet-4-5"):
    return (
        (await fit_images(CompletionRequest([Message.user(image, "What is it?")]), provider, model))
        .messages[0]
        .content[0]
    )


async def test_a_large_photo_is_scaled_upright_only_where_it_must_be(photo):
    assert len(photo.data) > 5_500_000
    scaled = await sent(photo)
    width, height = PIL.Image.open(io.BytesIO(scaled.data)).size
    assert len(scaled.base64) < 5_000_000 and 1000 < width < height
    assert await sent(photo, "openai", "gpt-4o") is photo


async def test_documents_and_tool_results_are_scaled_and_the_original_is_kept(photo):
    request = CompletionRequest([Message.user(ToolResult("1", "look", [photo]))], documents=[photo])
    fitted = await fit_images(request, "openrouter", "some/model")
    assert fitted.documents[0] == fitted.messages[0].content[0].content[0] != photo
    assert request.documents[0] is request.messages[0].content[0].content[0] is photo


async def test_too_many_pixels_and_formats_that_no_provider_reads():
    tall = await sent(saved(PIL.Image.new("LA", (20, 16_000)), "PNG"))
    picture = PIL.Image.open(io.BytesIO(tall.data))
    assert (picture.size, picture.getpixel((0, 0))) == ((10, 8000), (255, 255, 255))
    dot = PIL.Image.new("1", (2, 2))
    assert [(await sent(saved(dot, kind))).media_type for kind in ("BMP", "TIFF")] == ["image/png"] * 2
    with pytest.raises(InputError, match="several pages"):
        await sent(saved(dot, "TIFF", save_all=True, append_images=[dot]))
