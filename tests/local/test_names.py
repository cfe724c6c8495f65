import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig_nb_providers.local import model as local
from rig_nb_providers.local.model import LocalModel
from rig_nb_providers.local.weights import GgufFile, HubGguf, folder, parse
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.info import FREE


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("", "smollm3-3b"),
        ("HuggingFaceTB/SmolLM3-3B", "smollm3-3b"),
        (" SmolLM2-360M ", "smollm2-360m"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm2-135m"),
        ("acme/tiny", "acme/tiny"),
        ("acme/tiny:q4_k_m", "acme/tiny:Q4_K_M"),
        ("hf.co/acme/tiny:Q8_0", "acme/tiny:Q8_0"),
        ("acme/tiny/sub/m.gguf", "acme/tiny/sub/m.gguf"),
        ("https://huggingface.co/acme/tiny/blob/main/m.gguf", "acme/tiny/m.gguf"),
    ],
)
def test_spellings_of_a_name_are_one_model(typed, name):
    assert LocalModel(typed).id == f"local/{name}"
    assert LocalModel(typed).identity == LocalModel(name).identity


@pytest.mark.parametrize(
    "path",
    [
        "./m.gguf",
        "../a/b/m.gguf",
        "/a/b/m.gguf",
        "~/a/m.gguf",
        "m.gguf",
        "my models/m.GGUF",
        "/blobs/sha256-0a",
        r"C:\models\m.gguf",
        "C:/a/b/m.gguf",
        r"\\server\share\m.gguf",
    ],
)
def test_paths(path):
    assert parse(path) == GgufFile(path, Path(path).expanduser().absolute())


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(InputError, match="local/smollm2-360m"):
        LocalModel("smollm2-7b")


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.sampled_from(["a", "b", "/", "..", ":", "\\", "~", ".gguf", "\0", " ", "é"])).map("".join))
def test_any_name_is_refused_or_kept_inside_the_models_folder(name):
    try:
        weights = parse(name)
    except InputError:
        return
    if isinstance(weights, HubGguf):
        assert folder(weights).resolve().parent == folder(parse("")).resolve().parent


def test_identity_follows_the_file(tmp_path):
    path = tmp_path / "m.gguf"
    model = LocalModel(str(path))
    with pytest.raises(InputError, match="There is no file"):
        _ = model.identity
    path.write_bytes(b"old")
    os.utime(path, (1, 1))
    before = model.identity
    assert LocalModel(str(tmp_path / ".." / tmp_path.name / "m.gguf")).identity == before
    path.write_bytes(b"new")
    assert model.identity != before


def test_identity_follows_the_weights_and_template(monkeypatch):
    before = LocalModel().identity
    assert LocalModel("smollm2-135m").identity != before
    monkeypatch.setattr(local, "_template", lambda name: "another")
    assert LocalModel().identity != before


def test_smollm2_keeps_the_identity_that_its_stored_answers_have():
    stored = "local HuggingFaceTB/SmolLM2-1.7B-Instruct@31b70e2e869a:Q8_0 5a829da64f521434"
    assert LocalModel("smollm2-1.7b").identity == stored


def test_identity_needs_no_heavy_import_and_no_file(models):
    code = (
        "import sys; from rig_nb_providers.local.model import LocalModel\n"
        "heavy = {'gguf', 'huggingface_hub', 'psutil', 'onnxruntime', 'numpy', 'httpx'}\n"
        "print(LocalModel().identity, *heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == LocalModel().identity
    assert not models.exists()


def test_info_claims_only_what_is_known():
    assert (LocalModel().info.prices, LocalModel().info.context_tokens) == (FREE, 8192)
    assert (LocalModel().info.tools, LocalModel("acme/tiny").info.tools) == (True, None)
