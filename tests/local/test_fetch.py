import asyncio
import dataclasses
import json
import random
import subprocess
import sys

import gguf
import numpy as np
import pytest
from huggingface_hub import constants

from rig_nb_providers.local import prepare, weights
from rig_nb_providers.local.fetch import fetch
from rig_nb_providers.local.hub import choose
from rig_nb_providers.local.model import LocalModel
from rig_nb_providers.types.errors import ProviderError

CONTENT = random.Random(0).randbytes(2_000_000)
TINY = weights.Checkpoint("tiny", "acme/tiny", "c" * 40)
MATRIX = np.arange(8, dtype=np.float32).repeat(32).reshape(8, 32)  # each row holds its own number


def checkpoint():
    tensors = {
        "model.embed_tokens.weight": MATRIX,
        "model.layers.0.self_attn.q_proj.weight": MATRIX,
        "model.layers.0.self_attn.k_proj.weight": MATRIX,
        "model.norm.weight": np.full(32, 1.5, np.float32),
    }
    index, data = {"__metadata__": {}}, b""
    for name, values in tensors.items():
        index[name] = {
            "dtype": "BF16",
            "shape": values.shape,
            "data_offsets": [len(data), len(data) + 2 * values.size],
        }
        data += (values.view(np.uint32) >> 16).astype("<u2").tobytes()
    header = json.dumps(index).encode()
    sizes = "num_hidden_layers num_key_value_heads max_position_embeddings intermediate_size"
    config = dict.fromkeys([*sizes.split(), "bos_token_id", "eos_token_id", "rms_norm_eps", "rope_theta"], 1)
    documents = {
        "config.json": config
        | {"model_type": "llama", "vocab_size": 2, "hidden_size": 32, "num_attention_heads": 2},
        "tokenizer.json": {"model": {"vocab": {"b": 1, "a": 0}, "merges": ["a b"]}, "added_tokens": []},
        "tokenizer_config.json": {"chat_template": "chatml"},
    }
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    return files | {"model.safetensors": len(header).to_bytes(8, "little") + header + data}


def kept(models):
    return [path for path in models.rglob("*") if path.is_file() and path.suffix != ".lock"]


def quietly(*progress):
    pass


async def interrupt(source, when):
    task = asyncio.create_task(fetch(source, lambda *progress: when(*progress) and task.cancel()))
    with pytest.raises(asyncio.CancelledError):
        await task


@pytest.fixture
def model(hub):
    hub.files = {"tiny-Q4_K_M.gguf": CONTENT, "tiny-Q8_0.gguf": b"other", "README.md": b"hello"}
    return LocalModel("acme/tiny")


async def test_a_timeout_that_is_meant_as_for_ever_does_not_fail_a_download(model, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    assert (await model.path()).read_bytes() == CONTENT


async def test_a_download_is_announced_and_kept(model, hub, models):
    events = []
    path = await model.path(events.append)
    assert (events[0].message, events[0].done) == ("Downloading acme/tiny (2 MB)", 0)
    assert [e.done for e in events if e.message == events[0].message][-1] == events[0].total == len(CONTENT)
    assert kept(models) == [path]
    assert path.read_bytes() == CONTENT
    hub.files.clear()
    assert await LocalModel("acme/tiny").path() == path


@pytest.mark.parametrize(("then", "start"), [(None, len(CONTENT) // 2), ("no ranges", 0)])
async def test_a_cut_download_resumes(model, hub, models, then, start):
    hub.fault = "cut"
    with pytest.raises(ProviderError, match="Could not download"):
        await model.path()
    assert not list(models.rglob("*.gguf"))
    hub.fault = then
    assert (await model.path()).read_bytes() == CONTENT
    assert hub.downloads[-1] == ("tiny-Q4_K_M.gguf", start)


async def test_cancelling_stops_a_stalled_download(model, hub, models):
    hub.fault = "stall"
    await interrupt(weights.parse(model.name), lambda stage, done, total: done == total // 2)
    assert not list(models.rglob("*.gguf"))
    hub.fault = None
    hub.files["tiny-Q4_K_M.gguf"] = CONTENT[::-1]  # and the file changes on the hub meanwhile
    path = await model.path()
    assert (kept(models), path.read_bytes()) == ([path], CONTENT[::-1])


async def test_a_damaged_download_is_thrown_away(model, hub, models):
    hub.fault = "damage"
    with pytest.raises(ProviderError, match="arrived damaged"):
        await model.path()
    assert kept(models) == []


async def test_a_deleted_file_is_fetched_again(model):
    (await model.path()).unlink()
    assert (await model.path()).read_bytes() == CONTENT


async def test_two_tasks_download_once(model, hub):
    first, second = await asyncio.gather(model.path(), model.path())
    assert (first, len(hub.downloads)) == (second, 1)


async def test_another_process_is_waited_for_and_taken_over_when_killed(model, hub, monkeypatch):
    hub.fault = "stall"
    monkeypatch.setenv("HF_ENDPOINT", constants.ENDPOINT)
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    code = (
        "import asyncio; from rig_nb_providers.local import fetch, weights\n"
        "asyncio.run(fetch.fetch(weights.parse('acme/tiny'), lambda _, n, __: n and print(n, flush=True)))"
    )
    stages = []
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        hub.fault = None
        path = await model.path(lambda event: (stages.append(event.message), other.kill()))
    assert stages[0] == "Waiting for acme/tiny"
    assert path.read_bytes() == CONTENT


async def test_a_split_model_is_loaded_by_its_first_part(hub):
    hub.files = {f"Q8_0/m-Q8_0-0000{n}-of-00002.gguf": b"part %d" % n for n in (2, 1)}
    path = await LocalModel("acme/tiny:q8_0").path()
    assert path.name == "m-Q8_0-00001-of-00002.gguf"
    assert path.with_name("m-Q8_0-00002-of-00002.gguf").read_bytes() == b"part 2"


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("", "m.q4_k_m.gguf"),
        (":F16", "m-F16.gguf"),
        (":Q2_K", "m-Q2_K.gguf"),
        ("/m-BF16.gguf", "m-BF16.gguf"),
    ],
)
def test_choosing_a_file(name, file):
    files = ["m-BF16.gguf", "m-F16.gguf", "mmproj-F16.gguf", "m-Q2_K.gguf", "m-Q2_K_L.gguf", "m.q4_k_m.gguf"]
    assert choose(weights.parse(f"acme/tiny{name}"), files) == [file]


@pytest.mark.parametrize(
    ("name", "advice"),
    [("acme/tiny:Q3", r"one of: tiny-Q4_K_M\.gguf, tiny-Q8_0"), ("acme/no", "Check the name")],
)
async def test_a_wrong_name_says_what_to_do(model, name, advice):
    with pytest.raises(ProviderError, match=advice) as caught:
        await LocalModel(name).path()
    assert caught.value.category == "unknown_model"


async def test_a_gated_repository(model, hub):
    hub.fault = "gated"
    with pytest.raises(ProviderError, match="Accept its terms"):
        await model.path()


async def test_offline(model, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ProviderError, match="OfflineMode"):
        await model.path()


async def test_a_folder_that_cannot_be_written(model, models):
    models.touch()
    with pytest.raises(ProviderError, match="set RIG_NB_MODELS"):
        await model.path()


async def test_a_missing_extra_is_named_before_any_download(model, hub, monkeypatch):
    monkeypatch.setattr(prepare, "find_spec", lambda name: name != "xllamacpp")
    with pytest.raises(ProviderError, match=r'pip install "\.\[local\]"'):
        await model.path()
    assert hub.downloads == []


async def test_conversion_keeps_the_values_and_not_the_source(hub, models):
    hub.files = checkpoint()
    path = await fetch(TINY, quietly)
    assert kept(models) == [path]
    reader = gguf.GGUFReader(path)
    tensors = {t.name: gguf.dequantize(t.data, t.tensor_type).round(1) for t in reader.tensors}
    assert (tensors["token_embd.weight"] == MATRIX).all()
    assert list(tensors["blk.0.attn_q.weight"][:, 0]) == [0, 2, 1, 3, 4, 6, 5, 7]
    assert list(tensors["blk.0.attn_k.weight"][:, 0]) == [0, 4, 1, 5, 2, 6, 3, 7]
    assert list(tensors["output_norm.weight"]) == [1.5] * 32
    assert reader.fields["tokenizer.ggml.tokens"].contents() == ["a", "b"]


async def test_a_cancelled_conversion_leaves_no_model_and_is_not_downloaded_again(hub, models):
    hub.files = checkpoint()
    await interrupt(TINY, lambda stage, done, total: stage == "Converting tiny")
    assert not list(models.rglob("*.gguf"))
    assert len(gguf.GGUFReader(await fetch(TINY, quietly)).tensors) == 4
    assert len(hub.downloads) == len(hub.files)


async def test_a_checkpoint_in_the_hugging_face_cache_is_used_and_left(hub, tmp_path):
    snapshot = tmp_path / "hub" / "models--acme--tiny" / "snapshots" / TINY.revision
    snapshot.mkdir(parents=True)
    for name, content in checkpoint().items():
        (snapshot / name).write_bytes(content)
    assert (await fetch(TINY, quietly)).is_file()
    assert (hub.downloads, len(list(snapshot.iterdir()))) == ([], 4)


async def test_a_published_gguf_saves_converting(hub):
    hub.files = checkpoint() | {"tiny-Q8_0.gguf": CONTENT}
    path = await fetch(dataclasses.replace(TINY, ready=("acme/tiny", "tiny-Q8_0.gguf", "main")), quietly)
    assert (path.read_bytes(), hub.downloads) == (CONTENT, [("tiny-Q8_0.gguf", 0)])


async def test_a_model_is_converted_where_its_gguf_is_not_offered(hub):
    hub.files = checkpoint()
    path = await fetch(dataclasses.replace(TINY, ready=("acme/gone", "tiny-Q8_0.gguf", "main")), quietly)
    assert len(gguf.GGUFReader(path).tensors) == 4


async def test_smollm3s_shards_added_tokens_and_paired_merges(hub):
    files = checkpoint()
    config = json.loads(files["config.json"]) | {"model_type": "smollm3"}
    added = [
        {"id": 3, "content": "<think>", "special": False},
        {"id": 2, "content": "<|end|>", "special": True},
    ]
    tokenizer = {"model": {"vocab": {"b": 1, "a": 0}, "merges": [["a", "b"]]}, "added_tokens": added}
    header = json.dumps({"lm_head.weight": {"dtype": "BF16", "shape": [1, 32], "data_offsets": [0, 64]}})
    hub.files = files | {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "more.safetensors": len(header).to_bytes(8, "little") + header.encode() + bytes(64),
    }
    sharded = dataclasses.replace(TINY, shards=("model.safetensors", "more.safetensors"))
    reader = gguf.GGUFReader(await fetch(sharded, quietly))
    found = [
        reader.fields[f"tokenizer.ggml.{name}"].contents()
        for name in ("tokens", "token_type", "merges", "pre")
    ]
    assert found == [["a", "b", "<|end|>", "<think>"], [1, 1, 3, 4], ["a b"], "smaug-bpe"]
    assert len(reader.tensors) == 5
