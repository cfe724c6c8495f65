"""`rig.check`: a few small requests that show what works with a model, its server and the user's key."""

from __future__ import annotations

import base64
import platform
import re
from collections.abc import Awaitable, Callable
from html import escape
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import pandas as pd

from rig_nb_providers.auth.scrubber import HIDDEN, scrub
from rig_nb_providers.remote.model import RemoteModel
from rig_nb_providers.types.errors import ProviderError, RigError
from rig_nb_providers.types.events import ReasoningDelta, TextDelta
from rig_nb_providers.types.messages import Image
from rig_nb_providers.types.model import Model

from .. import __version__
from ..errors import InvalidOutput, TurnLimitExceeded
from ..limits.budgets import Budget
from ..results.run import Run
from ..runtime import settings
from ..runtime.bridge import Work, wait
from ..runtime.public import awaitable, public
from .agent import Agent, Finished

_THINKING_TOKENS, _ANSWER_TOKENS = 2000, 150
_RED_SQUARE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAVAAAAFQAQMAAADTJrSaAAAAA1BMVEX/AAAZ4gk3AAAAJElEQVR42u3BAQEAAACCIP+vbkhAAQAA"
    "AAAAAAAAAAAAAADvBjhwAAFnshr6AAAAAElFTkSuQmCC"
)
_LEAST_IMAGE_TOKENS = 25  # that any model makes of that square, which is 336 pixels wide
_NOTICEABLE_SECONDS = 1.0  # the pieces of a quicker answer may well arrive together
_STOPS_ALL = ("missing_key", "bad_key", "quota", "unknown_model", "unavailable", "timeout", "rate_limit")
_PRIVATE = re.compile(
    r"[\w.+-]+@[\w-]+\.[\w.-]+|\barn:\S+|\b(?:org[-_]|proj_|user_|wrkspc_|projects/)[\w-]{6,}|\b\d{12}\b"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?<=//)[^/\s:]+:[^/\s@]+(?=@)"
)
_DTYPES = {"seconds": "Float64", "cost_usd": "Float64"}


class Verdict(NamedTuple):
    result: str
    advice: str = ""


class CheckTable(pd.DataFrame):
    """A DataFrame that shows its advice in full, under a line that says what was checked."""

    def __repr__(self) -> str:
        advice = [f"{name}: {text}" for name, text in zip(self["check"], self["advice"], strict=True) if text]
        table = self.drop(columns="advice").to_string(index=False)
        return "\n".join([self.attrs.get("about", ""), table, *advice])

    def _repr_html_(self) -> str:
        table = self.to_html(index=False, na_rep="", justify="left", classes="tex2jax_ignore mathjax_ignore")
        return f"<p>{escape(self.attrs.get('about', ''))}</p>{table}"


@public
def check(model: str | Model | None = None, *, budget: float | None = None) -> pd.DataFrame:
    """Try text, usage, streaming, a schema, a tool call and an image on a model, for about a cent.

    Every request is really sent, and is counted like any other. The table holds no key, private address or
    account id, so that it can be pasted into a bug report.

    Parameters
    ----------
    model : str or Model, optional
        The model to check. By default, the configured model.
    budget : float, optional
        The most that may be spent, in US dollars.

    Returns
    -------
    DataFrame
        A row for each `check`, with its `result` ("ok", "failed", "unsupported" or "skipped"), `seconds`,
        `cost_usd` and `advice`.

    Examples
    --------
    >>> rig.check("gpt-6-luna")["check"].tolist()
    ['text', 'usage', 'streaming', 'schema', 'tools', 'image']
    """
    return wait(_work(**locals()))


def _work(model: str | Model | None, budget: float | None) -> Work[pd.DataFrame]:
    return Work(_Checker(settings.resolve(model), budget).run)


acheck = awaitable(check, _work)


class _Checker:
    """Each check keeps the run that it makes in `_run`, and returns its verdict."""

    def __init__(self, model: Model, budget: float | None) -> None:
        self._model, info = model, model.info
        cap = _ANSWER_TOKENS if info.reasoning is False else _THINKING_TOKENS
        self._options: dict[str, Any] = {"max_tokens": min(cap, info.output_tokens or cap), "max_turns": 3}
        self._options["budget"] = None if budget is None else Budget(budget)
        self._agent = Agent(model, **self._options)
        self._run: Run | None = None
        self._first: Run | None = None
        self._skip = ""

    async def run(self) -> pd.DataFrame:
        checks = (self._text, self._usage, self._streaming, self._schema, self._tools, self._image)
        rows = [await self._row(each) for each in checks]
        table = CheckTable(pd.DataFrame(rows).astype(_DTYPES))
        protocol = f" over {self._model.protocol}" if isinstance(self._model, RemoteModel) else ""
        system = f"rig-nb {__version__}, Python {platform.python_version()}, {platform.system()}"
        table.attrs["about"] = self._safe(f"{self._model.id}{protocol} ({system})")
        return table

    async def _row(self, attempt: Callable[[], Awaitable[Verdict]]) -> dict[str, Any]:
        name, started, self._run = attempt.__name__.strip("_"), perf_counter(), None
        try:
            verdict = Verdict("skipped", self._skip) if self._skip else await attempt()
        except (ProviderError, InvalidOutput, TurnLimitExceeded) as error:
            self._run, verdict = error.run, self._explained(name, error)
        seconds, cost = (round(perf_counter() - started, 2), self._run.cost_usd) if self._run else (None, 0.0)
        notes = self._run.view().notes if self._run else []
        advice = self._safe(" ".join([verdict.advice, *notes]))
        return {
            "check": name,
            "result": verdict.result,
            "seconds": seconds,
            "cost_usd": cost,
            "advice": advice,
        }

    def _explained(self, name: str, error: RigError) -> Verdict:
        category = getattr(error, "category", None)
        if name == "text" and category in _STOPS_ALL:
            self._skip = "Mend the first fault, and check again."
        refused = category == "bad_request" and re.search(
            "not support|unsupported|no support", str(error), re.I
        )
        return Verdict("unsupported" if category == "unsupported" or refused else "failed", str(error))

    def _safe(self, text: str) -> str:
        if isinstance(model := self._model, RemoteModel):
            host = urlsplit(model.endpoint.base_url).hostname
            if host and host not in (
                "localhost",
                "127.0.0.1",
                urlsplit(model.endpoint.spec.base_url or "").hostname,
            ):
                text = re.sub(rf"{re.escape(host)}\S*", "[your server]", text)
        text = _PRIVATE.sub(HIDDEN, scrub(text, guess=True)).replace(str(Path.home()), "~")
        return " ".join(re.sub(r"(?<![.!?\n])\n", ". ", text).split())

    async def _ask(self, text: str, agent: Agent | None = None, **options: Any) -> Run:
        self._run = await (agent or self._agent).aprompt(text, fresh=True, **options)
        return self._run

    async def _text(self) -> Verdict:
        self._first = await self._ask("What is the capital of France? Answer in one word.")
        return _expecting("paris", self._first, "The server may be using the wrong chat template.")

    async def _usage(self) -> Verdict:
        if self._first is None:
            return Verdict("skipped", "It needs an answer to the first check.")
        if not (self._first.usage.input_tokens and self._first.usage.output_tokens):
            return Verdict("failed", "The server does not count tokens, so costs are unknown.")
        if self._first.cost_usd is None:
            return Verdict("ok", "No price is known. For costs and budgets, give rig.model its prices.")
        return Verdict("ok")

    async def _streaming(self) -> Verdict:
        pieces = 0
        async for event in self._agent.stream("Write the numbers from 1 to 12, with commas.", fresh=True):
            pieces += isinstance(event, TextDelta | ReasoningDelta)
            if isinstance(event, Finished):
                self._run = event.run
        if self._run and self._first and self._first.usage.input_tokens and not self._run.usage.input_tokens:
            return Verdict(
                "failed", "Streams have no token counts. For costs, use rig.model(..., stream=False)."
            )
        if pieces == 1 and self._run and self._run.latency_s > _NOTICEABLE_SECONDS:
            return Verdict("ok", "The answer came in one piece, so a proxy may be holding it back.")
        return Verdict("ok")

    async def _schema(self) -> Verdict:
        run = await self._ask("Extract the name and age: Maria is 34 years old.", schema="name, age int")
        return _expecting("34", run, "The answer had the right form, but not the right value.")

    async def _tools(self) -> Verdict:
        def get_weather(city: str) -> str:
            """Get the current weather in a city."""
            return f"It is 17 degrees in {city}."

        agent = Agent(self._model, tools=[get_weather], **self._options)
        run = await self._ask("What is the temperature in Oslo right now? Use the tool.", agent)
        if not any(use.result and not use.result.is_error for turn in run.turns for use in turn.tools):
            advice = "The model may be too small for tools, or its server's chat template may leave them out."
            return Verdict("failed", f"The tool was not called. {advice}")
        return _expecting("17", run, "The tool was called, but its result was not used.")

    async def _image(self) -> Verdict:
        run = await self._ask(
            "What colour is this image? Answer in one word.", attach=Image(_RED_SQUARE, "image/png")
        )
        usual = self._first.usage.input_tokens if self._first else 0
        if "red" not in run.text.lower() and 0 < run.usage.input_tokens < usual + _LEAST_IMAGE_TOKENS:
            return Verdict(
                "unsupported", "The server dropped the image without saying so. Use a vision model."
            )
        return _expecting(
            r"\bred\b", run, "The server may be dropping images, or the model may not read them."
        )


def _expecting(pattern: str, run: Run, advice: str) -> Verdict:
    if re.search(pattern, run.text, re.IGNORECASE):
        return Verdict("ok")
    return Verdict("failed", f"The answer was {run.text[:80]!r}. {advice}")
