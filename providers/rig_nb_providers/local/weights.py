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
    """Weights on Hugging Face that we convert. Its revision is pinned, so the name always means the same weights."""

    name: str
    repo: str
    revision: str

    @property
    def identity(self) -> str:
        return f"{self.repo}@{self.revision[:12]}:Q8_0"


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

DEFAULT = "smollm2-1.7b"
BUILT_IN = {
    name: Checkpoint(name, f"HuggingFaceTB/SmolLM2-{size}-Instruct", revision)
    for name, size, revision in [
        ("smollm2-1.7b", "1.7B", "31b70e2e869a7173562077fd711b654946d38674"),
        ("smollm2-360m", "360M", "a10cc1512eabd3dde888204e902eca88bddb4951"),
        ("smollm2-135m", "135M", "12fd25f77366fa6b3b4b768ec3050bf629380bac"),
    ]
}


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
        f"There is no local model named {name!r}. Use {', '.join(f'local/{n}' for n in BUILT_IN)}, "
        "a path (local/./model.gguf) or a Hugging Face repository (local/owner/repo:Q4_K_M)."
    )


def folder(weights: Checkpoint | HubGguf) -> Path:
    """Where a fetched model is kept. The folder exists only once the model in it is whole."""
    from platformdirs import user_cache_path

    models = os.environ.get("RIG_NB_MODELS") or user_cache_path("rig-nb", appauthor=False) / "models"
    return Path(models).expanduser().absolute() / re.sub(r"[^\w.-]", "--", weights.identity)


def on_disk(weights: Checkpoint | HubGguf) -> Path | None:
    """The file to load, or None if it has yet to be fetched. A split model is loaded by its first part."""
    return min(folder(weights).glob("*.[gG][gG][uU][fF]"), default=None)
