"""The I/O around the turn loop: the store, the model and its fallback, tools and hooks."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, Literal

from rig_nb_providers.types.errors import InputError, ProviderError
from rig_nb_providers.types.events import Done, Event, Progress, ReasoningDelta, Retrying, TextDelta, replay
from rig_nb_providers.types.info import FREE
from rig_nb_providers.types.messages import ToolResult
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.response import CompletionResponse

from ..errors import InvalidOutput, NotStored
from ..limits.limiter import Limiter
from ..results.run import Draft, Run, ToolUse, Turn
from ..runtime.settings import CacheMode
from ..store import answers
from ..store.database import Database
from ..store.keys import request_key, sample_key
from .hooks import Hook, call_hook
from .loop import Loop
from .toolbox import Toolbox

OUTAGES = ("unavailable", "timeout", "stream_cut")


@dataclass(slots=True)
class Context:
    """What the runs of one call or job share. `listener` hears each model event, `Turn` and `ToolUse`."""

    model: Model
    db: Database
    limiter: Limiter
    cache: CacheMode
    fresh: bool = False
    fallback: Model | None = None
    toolbox: Toolbox | None = None
    hooks: Sequence[Hook] = ()
    streamed: bool = False
    listener: Callable[[Any], None] | None = None

    def __post_init__(self) -> None:
        if self.cache == "only" and self.fresh:
            raise InputError("fresh asks for a new answer, but cache is 'only', which sends nothing.")
        if self.limiter.budget:
            for model in filter(None, (self.model, self.fallback)):
                self.limiter.budget.check_priced(model)
        if self.fallback is None and (name := self.model.info.fallback):
            declared = self.model.sibling(name)
            if declared and (declared.info.prices or not self.limiter.budget):
                self.fallback = declared

    @property
    def replays(self) -> bool:
        return self.cache != "off" and not self.fresh and self.model.identity is not None

    def may_replay(self, model_id: str) -> bool:
        """An answer that a fallback gave stands only while that model is still the fallback."""
        return model_id == self.model.id or (self.fallback is not None and model_id == self.fallback.id)


class Runner:
    """Takes one loop to its end, or to calls that the caller must run, and writes what happens into `run`.

    `samples` counts identical calls, and makes this one the next sample. A job instead gives each row's
    `key`, and says whether it has already found it `missing` from the store.
    """

    __slots__ = ("_context", "_key", "_loop", "_missing", "_model", "_run", "_samples", "counted", "sample")

    def __init__(
        self,
        context: Context,
        loop: Loop,
        run: Run,
        samples: dict[bytes, int] | None = None,
        key: bytes | None = None,
        missing: bool = False,
    ) -> None:
        self._context, self._loop, self._run = context, loop, run
        # A resumed run stays with the fallback, if it had come to that.
        self._model = (
            context.fallback if context.fallback and run.model != context.model.id else context.model
        )
        self._samples, self._key, self._missing = samples, key, missing
        self.sample = 0
        self.counted: bytes | None = None

    async def drive(self) -> None:
        loop = self._loop
        try:
            while loop.step != "finish":
                if loop.step == "call_model":
                    await self._get_answer()
                elif not await self._use_tools():
                    return
        except BaseException:
            # A call that got no answer gives its sample number back, so that the next try is the one replayed.
            samples, key = self._samples, self.counted
            if samples and key and samples[key] == self.sample + 1 and not loop.has_committed:
                samples[key] = self.sample
            raise

    async def _get_answer(self) -> None:
        """One accepted answer. However it was reached, it is stored under the first request's key."""
        context, loop, turns = self._context, self._loop, self._run.turns
        request = loop.request(self._model.info)
        if context.hooks:
            request = await self._hooked(request)
        key, missing = self._key or self._key_of(request), self._missing
        self._key, self._missing = None, False
        if key and not missing and context.replays and (stored := self._replay(key)):
            return await self._announce(stored)
        first = len(turns)
        while True:
            if context.cache == "only" and self._model.identity is not None:
                raise NotStored(
                    f"No stored answer from {self._model.id} fits this request, and cache is 'only'."
                )
            sent = context.limiter.capped(self._model, request) if context.limiter.budget else request
            if turn := await self._ask(sent):
                try:
                    verdict = loop.answered(turn.response)
                except InvalidOutput as error:
                    turn.rejected = str(error)
                    raise
                turn.rejected = verdict.rejected
                if verdict.content is not turn.response.content:
                    turn.response = replace(turn.response, content=tuple(verdict.content))
                # An answer that the budget cut short is not the answer to the request as it was keyed.
                lowered = sent.max_tokens not in (request.max_tokens, self._model.info.output_tokens)
                whole = not (lowered and turn.finish_reason == "length")
                if key and whole and not turn.rejected and context.cache == "on" and self._model.identity:
                    answers.save(context.db, key, verdict.content, turns[first:])
                if loop.calls or context.listener or context.hooks:
                    await self._announce(turn)
                if not turn.rejected:
                    return None
            request = await self._hooked(loop.request(self._model.info))

    async def _hooked(self, request: CompletionRequest) -> CompletionRequest:
        for hook in self._context.hooks:
            request = copy.deepcopy(request)  # a hook may change it in place; the history must not follow
            request = replace(await call_hook(hook, "on_request", request) or request)
        return request

    def _key_of(self, request: CompletionRequest) -> bytes | None:
        identity = self._context.model.identity
        if identity is None or self._context.cache == "off":
            return None
        key = request_key(identity, replace(request, max_tokens=None) if self._loop.plan.own_cap else request)
        if self._samples is not None and self.counted is None:
            self.counted, self.sample = key, self._samples.get(key, 0)
            self._samples[key] = self.sample + 1
        return sample_key(key, self.sample)

    def _replay(self, key: bytes) -> Turn | None:
        context = self._context
        turn = answers.load(context.db, key)
        if turn is None or not context.may_replay(turn.model) or not self._loop.replayed(turn.response):
            return None
        if turn.model != self._model.id:
            self._fall_back("did not answer when this was stored")
        self._run.turns.append(turn)
        if context.listener:
            for event in replay(turn.model, turn.response):
                self._forward(event)
        return turn

    async def _ask(self, request: CompletionRequest) -> Turn | None:
        """The model's next turn, or None if the fallback is to be asked instead."""
        context, run, model = self._context, self._run, self._model
        draft = run.draft = Draft(model.id, perf_counter())
        try:
            response, cost = await context.limiter.complete(
                model, request, self._hear, context.streamed, draft.begin
            )
        except ProviderError as error:
            if error.partial:
                self._keep_unfinished(draft, error.partial, "cut")
            if error.category in (*OUTAGES, "refusal") and self._fall_back(f"failed ({error.category})"):
                return None
            raise
        except asyncio.CancelledError:
            if draft.text or draft.reasoning:
                self._keep_unfinished(draft, draft.so_far(), "interrupted")
            raise
        finally:
            run.draft = None
        turn = self._keep(draft, response, cost)
        if response.finish_reason != "content_filter":
            return turn
        self._loop.discard(response)
        if self._fall_back("refused"):
            return None
        said = f": {response.refusal}" if response.refusal else "."
        raise ProviderError(
            "refusal", f"{model.id} refused to answer{said}", provider_message=response.refusal
        )

    def _keep(self, draft: Draft, response: CompletionResponse, cost: float | None) -> Turn:
        turn = Turn(
            draft.model, response, cost, perf_counter() - draft.started, draft.first_token_s, None, cost
        )
        self._run.draft = None
        self._run.turns.append(turn)
        return turn

    def _keep_unfinished(
        self, draft: Draft, part: CompletionResponse, how: Literal["cut", "interrupted"]
    ) -> None:
        """Its tokens were never reported, so unless the model is free its cost is unknown."""
        self._keep(draft, part, 0.0 if self._model.info.prices == FREE else None).broken = how

    def _hear(self, event: Event) -> None:
        if (draft := self._run.draft) is None:
            return
        if isinstance(event, TextDelta | ReasoningDelta):
            (draft.text if isinstance(event, TextDelta) else draft.reasoning).append(event.text)
            if draft.first_token_s is None:
                draft.first_token_s = perf_counter() - draft.started
                draft.progress = draft.retrying = None
        elif isinstance(event, Progress):
            draft.progress = event
        elif isinstance(event, Retrying):
            draft.retrying = f"Trying again in {event.delay:.1f} s. {event.error}"
        self._forward(event)

    def _forward(self, event: Event) -> None:
        if self._context.listener and not isinstance(event, Done):
            self._context.listener(event)

    def _fall_back(self, reason: str) -> bool:
        fallback = self._context.fallback
        if fallback is None or self._model is fallback:
            return False
        self._run.notes.append(f"{self._model.id} {reason}, so {fallback.id} was asked instead.")
        self._model, self._run.model = fallback, fallback.id
        return True

    async def _announce(self, turn: Turn) -> None:
        turn.tools = tuple(map(ToolUse, self._loop.calls))
        if self._context.listener:
            self._context.listener(turn)
        for hook in self._context.hooks:
            await call_hook(hook, "on_turn", turn)

    async def _use_tools(self) -> bool:
        """Whether every call now has its result."""
        for position, _ in self._loop.open_calls:
            await self._resolve(position, self._toolbox.use)
        return self._loop.step != "call_tools"

    async def take_result(self, position: int, result: ToolResult) -> None:
        """Accept the result of a call that the caller ran."""
        await self._resolve(position, lambda use: self._toolbox.finish(use, result))

    async def _resolve(self, position: int, work: Callable[[ToolUse], Awaitable[None]]) -> None:
        use = self._run.turns[-1].tools[position]
        try:
            await work(use)
        finally:
            # Also when a hook then stops the run: the tool did run, and the history must say so.
            if use.result:
                self._loop.resolved(position, replace(use.result, name=self._loop.calls[position].name))
        if self._context.listener:
            self._context.listener(use)

    @property
    def _toolbox(self) -> Toolbox:
        return self._context.toolbox or Toolbox((), self._context.hooks, False)
