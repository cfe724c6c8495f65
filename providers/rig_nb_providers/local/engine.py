"""Run llama.cpp's server on a loopback port that only we have the key to.

Each model has a process of its own, so that loading can be interrupted and a crash cannot take the kernel along.
"""

from __future__ import annotations

import asyncio
import atexit
import json
import os
import platform
import re
import secrets
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

import numpy as np

from ..types.errors import ProviderError
from . import machine

MAX_LOADED = 4


class Engine:
    """One model's server. Under `url` + `/v1`, it speaks OpenAI chat, Responses and Anthropic messages."""

    url: str

    def __init__(self, path: Path) -> None:
        self.path, self.size, self.key = path, _size(path), secrets.token_hex()
        # By default OpenMP's threads spin for so long that one other busy program makes generation several
        # times slower than a single thread would be.
        spin = {} if "OMP_WAIT_POLICY" in os.environ else {"GOMP_SPINCOUNT": "300"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("serve.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # A notebook may have added the folder of its packages to `sys.path` after it started.
            env={
                **spin,
                **os.environ,
                "PYTHONPATH": os.pathsep.join(str(entry) for entry in sys.path if entry),
            },
            # An interrupt goes to the kernel's whole process group, and must not unload the model.
            process_group=None if sys.platform == "win32" else 0,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._input, self._output = (
            cast(IO[bytes], self._process.stdin),
            cast(IO[bytes], self._process.stdout),
        )

    async def start(self, template: str, context: int) -> None:
        settings = {
            "path": str(self.path),
            "name": self.path.stem,
            "template": template,
            "context": context,
            "threads": machine.threads(),
            "key": self.key,
        }
        answer = json.loads(await asyncio.to_thread(self._exchange, json.dumps(settings)) or "{}")
        if problem := answer.get("import_error"):
            advice = (
                "Install OpenMP: `apt install libgomp1` or `dnf install libgomp`."
                if "libgomp" in problem
                else "Reinstall it: `pip install --force-reinstall xllamacpp`."
            )
            raise ProviderError("unknown_model", f"llama.cpp could not start ({problem}). {advice}")
        if "url" not in answer:
            raise ProviderError(
                "unknown_model",
                f"llama.cpp could not load {self.path}. Check that it is a whole GGUF of a language model and "
                "fits in memory; a recent architecture may need `pip install -U xllamacpp`.",
            )
        self.url = answer["url"]

    def _exchange(self, line: str) -> bytes:
        with self._output, suppress(OSError):
            self._input.write(line.encode() + b"\n")
            self._input.flush()
            return self._output.readline()
        return b""

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def takes_tools(self) -> bool:
        """Whether the chat template shows tools to the model. If not, the server drops them silently."""
        import httpx

        reply = httpx.get(
            f"{self.url}/props", headers={"authorization": f"Bearer {self.key}"}, trust_env=False
        )
        return bool(reply.json()["chat_template_caps"]["supports_tools"])

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._input.close()


_loaded: dict[str, Engine] = {}  # least recently used first


async def load(identity: str, path: Path, template: str, context: int) -> Engine:
    """The engine for `identity`. Others may be stopped to make room, so call this within `queue.exclusive`."""
    if is_loaded(identity):
        _loaded[identity] = _loaded.pop(identity)
        return _loaded[identity]
    if crashed := _loaded.pop(identity, None):
        crashed.stop()
    _require_avx2()
    # The context's cache can be as large as the weights, and the notebook needs memory too.
    room = machine.memory() / 3 - _size(path)
    while _loaded and (len(_loaded) >= MAX_LOADED or sum(e.size for e in _loaded.values()) > room):
        _loaded.pop(next(iter(_loaded))).stop()
    engine = Engine(path)
    try:
        await engine.start(template, context)
    except BaseException:
        engine.stop()
        raise
    _loaded[identity] = engine
    return engine


def is_loaded(identity: str) -> bool:
    return identity in _loaded and _loaded[identity].is_alive


@atexit.register
def stop_all() -> None:
    """Free every model."""
    while _loaded:
        _loaded.popitem()[1].stop()


def _size(path: Path) -> int:
    parts = re.search(r"-of-(\d{5})\.gguf$", path.name)
    return path.stat().st_size * (int(parts[1]) if parts else 1)


def _require_avx2() -> None:
    """Without AVX2, the engine would die of an illegal instruction and give no reason."""
    if platform.machine().lower() in ("x86_64", "amd64"):
        simd = np.show_config(mode="dicts")["SIMD Extensions"]
        if not {"AVX2", "X86_V3"} & {*simd.get("baseline", ()), *simd.get("found", ())}:
            raise ProviderError(
                "unknown_model",
                "Local models need a processor with AVX2, which this one lacks (on an Apple chip, use an "
                "arm64 Python). Ollama runs without it: try a model such as ollama/smollm2.",
            )
