"""These run all-MiniLM-L6-v2 itself, which the first run downloads to the user's cache folder."""

import os
import subprocess
import sys
from concurrent.futures import CancelledError
from threading import Event

import numpy as np
import pytest

from rig_nb_providers.embeddings import batching
from rig_nb_providers.local import encoding, prepare
from rig_nb_providers.local.model import for_embedding, local_model
from rig_nb_providers.local.weights import ENCODERS
from rig_nb_providers.types.errors import InputError, ProviderError
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.request import CompletionRequest

MINILM = local_model("minilm")


async def embed(*texts, **options):
    found = {}
    await batching.embed(
        MINILM, texts, lambda start, vectors, _: found.update(enumerate(vectors, start)), **options
    )
    return np.array([found[position] for position in range(len(texts))])


async def test_similarities_are_those_that_the_publisher_gives():
    """The three sentences and their similarities are from the quickstart of Sentence Transformers."""
    vectors = await embed(
        "The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."
    )
    assert vectors.shape == (3, 384)
    expected = [[1, 0.666, 0.105], [0.666, 1, 0.141], [0.105, 0.141, 1]]
    assert vectors @ vectors.T == pytest.approx(np.array(expected), abs=0.025)


async def test_a_vector_does_not_depend_on_its_neighbours():
    texts = [f"Order {n} is {'very ' * (n % 3)}late" for n in range(60)]
    assert ((await embed(*texts))[7] == (await embed(texts[7]))[0]).all()


async def test_the_end_of_a_long_text_counts():
    start = "The invoice was paid by bank transfer. " * 80
    plain, with_cats, cats = await embed(
        start, start + "My cat sleeps all day. " * 80, "My cat sleeps all day."
    )
    assert with_cats @ cats > plain @ cats + 0.2


async def test_text_with_no_known_token_still_has_a_vector():
    assert np.linalg.norm(await embed("\u200b", "🦆", "\0"), axis=1) == pytest.approx(1)


async def test_encoding_stops_when_told_to():
    stop = Event()
    stop.set()
    encoder = encoding.load(await prepare.model_file(ENCODERS["minilm"], None), 256)
    with pytest.raises(CancelledError):
        encoder.encode(["a"], stop)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("", "minilm"),
        ("sentence-transformers/all-MiniLM-L6-v2", "minilm"),
        (" MiniLM-Multilingual", "minilm-multilingual"),
        ("paraphrase-multilingual-MiniLM-L12-v2", "minilm-multilingual"),
    ],
)
def test_names(typed, name):
    assert for_embedding(local_model(typed)).id == f"local/{name}"


async def test_each_kind_of_model_refuses_the_other_kinds_work():
    with pytest.raises(ProviderError, match="Use local/minilm"):
        for_embedding(local_model("smollm2-135m"))
    with pytest.raises(ProviderError, match="only embeddings"):
        await MINILM.complete(CompletionRequest([Message.user("Hi")]))
    with pytest.raises(InputError, match="leave out dimensions"):
        await embed("a", params={"dimensions": 8})


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(prepare, "find_spec", lambda name: name != "onnxruntime")
    with pytest.raises(ProviderError, match=r'pip install "\.\[embed\]"'):
        await embed("a")


def test_telemetry_is_off_before_the_runtime_is_imported(tmp_path):
    (tmp_path / "onnxruntime.py").write_text(
        "import os; print(os.environ['ORT_DISABLE_TELEMETRY']); os._exit(0)"
    )
    code = "from rig_nb_providers.local.encoding import load; load(None, 8)"
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert (
        subprocess.check_output([sys.executable, "-uc", code], cwd=tmp_path, env=environment).strip() == b"1"
    )
