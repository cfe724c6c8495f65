"""What a local model's name stands for, and where its file is kept. Nothing here needs the network."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ..types.errors import InputError

PATH_START = re.compile(r"[./\\~]|[A-Za-z]:[/\\]")
HUB_NAME = re.compile(
    r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quantisation>[\w.-]+)|/(?P<file>.+\.gguf))?", re.I | re.A
)


@dataclass(frozen=True)
class Checkpoint:
    """A chat model that we convert. Its revision is pinned, so the name always means the same weights.

    `template` names our chat template for it. `ready` is the repository, file and revision of a published
    GGUF of the same weights, which is half the download.
    """

    name: str
    repo: str
    revision: str
    template: str = "smollm2"
    shards: tuple[str, ...] = ("model.safetensors",)
    ready: tuple[str, str, str] | None = None

    @property
    def identity(self) -> str:
        return f"{self.repo}@{self.revision[:12]}:Q8_0"

    @property
    def files(self) -> tuple[str, ...]:
        return ("config.json", "tokenizer.json", "tokenizer_config.json", *self.shards)


@dataclass(frozen=True)
class Encoder:
    """An embedding model that we convert. `window` is the most tokens that it was trained to read at once."""

    name: str
    repo: str
    revision: str
    window: int
    files = ("config.json", "tokenizer.json", "model.safetensors")

    @property
    def identity(self) -> str:
        return f"{self.repo}@{self.revision[:12]}:int8"


@dataclass(frozen=True)
class HubGguf:
    """A GGUF on Hugging Face, chosen by `file`, by `quantisation`, or by default."""

    name: str
    repo: str
    quantisation: str | None
    file: str | None

    @property
    def identity(self) -> str:
        return self.name


@dataclass(frozen=True)
class GgufFile:
    """The user's own file."""

    name: str
    path: Path

    def check(self) -> Path:
        if not self.path.is_file():
            raise InputError(
                f"There is no file at {self.path}. Give the path of a GGUF, such as local/./model.gguf."
            )
        return self.path

    @property
    def identity(self) -> str:
        # Hashing gigabytes would stall the first call of every kernel.
        status = self.check().stat()
        return f"{self.path.resolve()}:{status.st_size}:{status.st_mtime_ns}"


Weights = Checkpoint | HubGguf | GgufFile
Fetched = Checkpoint | Encoder | HubGguf

_SMOLLM2 = [
    Checkpoint(f"smollm2-{size.lower()}", f"HuggingFaceTB/SmolLM2-{size}-Instruct", revision)
    for size, revision in [
        ("1.7B", "31b70e2e869a7173562077fd711b654946d38674"),
        ("360M", "a10cc1512eabd3dde888204e902eca88bddb4951"),
        ("135M", "12fd25f77366fa6b3b4b768ec3050bf629380bac"),
    ]
]
SMOLLM3 = Checkpoint(
    "smollm3-3b",
    "HuggingFaceTB/SmolLM3-3B",
    "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
    template="smollm3",
    shards=("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"),
    ready=("ggml-org/SmolLM3-3B-GGUF", "SmolLM3-Q8_0.gguf", "4965cb60b150737b68a0408c36aeefb65078f894"),
)
BUILT_IN = {model.name: model for model in (SMOLLM3, *_SMOLLM2)}
DEFAULT = SMOLLM3.name

ENCODERS = {
    name: Encoder(name, f"sentence-transformers/{repo}", revision, window)
    for name, repo, revision, window in [
        ("minilm", "all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41", 256),
        (
            "minilm-multilingual",
            "paraphrase-multilingual-MiniLM-L12-v2",
            "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
            128,
        ),
    ]
}
DEFAULT_ENCODER = "minilm"


def find_encoder(name: str) -> Encoder | None:
    """The embedding model meant by what follows `local/`: our name for it, or its repository's."""
    for encoder in ENCODERS.values():
        repo = encoder.repo.lower()
        if name.strip().lower() in (encoder.name, repo, repo.partition("/")[2]):
            return encoder
    return None


def parse(name: str) -> Weights:
    """The weights meant by what follows `local/`."""
    name = name.strip() or DEFAULT
    for model in BUILT_IN.values():
        if name.lower() in (model.name, model.repo.lower()):
            return model
    if "\0" in name:
        raise InputError(f"A model's name cannot hold a null character: {name!r}.")
    # A repository has one slash and its files more, so `m.gguf` and `models/m.gguf` are paths.
    if PATH_START.match(name) or (name.lower().endswith(".gguf") and name.count("/") < 2):
        return GgufFile(name, Path(os.path.expanduser(name)).absolute())
    if name.lower().endswith(".gguf") and os.path.isfile(name):
        return GgufFile(name, Path(name).absolute())
    if hub := HUB_NAME.fullmatch(re.sub(r"^(https://)?(hf|huggingface)\.co/", "", name)):
        repo, quantisation = hub["repo"], hub["quantisation"] and hub["quantisation"].upper()
        file = hub["file"] and re.sub(r"^(blob|resolve)/main/", "", hub["file"])
        name = repo + (f":{quantisation}" if quantisation else f"/{file}" if file else "")
        return HubGguf(name, repo, quantisation, file)
    raise InputError(
        f"There is no local model named {name!r}. Use {', '.join(f'local/{n}' for n in [*BUILT_IN, *ENCODERS])}, "
        "a path (local/./model.gguf) or a Hugging Face repository (local/owner/repo:Q4_K_M)."
    )


def folder(weights: Fetched) -> Path:
    """Where a fetched model is kept. The folder exists only once the model in it is whole."""
    from platformdirs import user_cache_path

    models = os.environ.get("RIG_NB_MODELS") or user_cache_path("rig-nb", appauthor=False) / "models"
    return Path(models).expanduser().absolute() / re.sub(r"[^\w.-]", "--", weights.identity)


def on_disk(weights: Fetched) -> Path | None:
    """The file to load, or None if it has yet to be fetched. A split model is loaded by its first part."""
    pattern = "*.onnx" if isinstance(weights, Encoder) else "*.[gG][gG][uU][fF]"
    return min(folder(weights).glob(pattern), default=None)
