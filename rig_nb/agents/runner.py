"""The I/O around the turn loop: the store, the model and its fallback, tools and hooks."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Awaitable, Callable
from dataclasses import replace
from time import perf_counter
from typing import Literal

from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.events import Done, Event, Progress, ReasoningDelta, Retrying, TextDelta, replay
from rig_nb_providers.types.info import FREE
from rig_nb_providers.types.messages import ToolResult
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.response import CompletionResponse

from ..errors import InvalidOutput, NotStored
from ..results.run import Run
from ..results.turn import Draft, ToolUse, Turn
from ..store.keys import request_key, sample_key
from .context import Context
from .hooks import call_hook
from .loop import Loop
from .replay import in_flight
from .toolbox import Toolbox

OUTAGES = ("unavailable", "timeout", "stream_cut")


class Runner:
    """Takes one loop to its end, or to calls that the caller must run, and writes what happens into `run`.

    `samples` counts identical calls, and makes this one the next sample. A job instead gives each row's
    `key` and `sample`, and says whether it has already found it `missing` from the store. Unless `keyed`,
    nothing is replayed or stored.
    """

    __slots__ = (
        "_counted",
        "_key",
        "_keyed",
        "_missing",
        "_model",
        "_samples",
        "context",
        "loop",
        "run",
        "sample",
    )

    def __init__(
        self,
        context: Context,
        loop: Loop,
        run: Run | None = None,
        *,
        samples: dict[bytes, int] | None = None,
        key: bytes | None = None,
        sample: int = 0,
        missing: bool = False,
        keyed: bool = True,
    ) -> None:
        self.context, self.loop, self.run = context, loop, run or Run(model=context.model.id)
        # A resumed run stays with the fallback, if it had come to that.
        fell_back = self.run.model != context.model.id
        self._model = context.fallback if context.fallback and fell_back else context.model
        self._samples, self._key, self.sample = samples, key, sample
        self._missing, self._keyed = missing, keyed
        self._counted: bytes | None = None

    @property
    def first_request(self) -> CompletionRequest:
        return self.loop.request(self.context.model.info)

    async def is_stored(self) -> bool:
        """Whether this question has been answered before, for telling what a batch is likely to cost."""
        replay = self.context.replay
        return bool(replay.identity and await replay.find([request_key(replay.identity, self.first_request)]))

    async def drive(self) -> None:
        loop = self.loop
        try:
            while loop.step != "finish":
                if loop.step == "call_model":
                    await self._get_answer()
                elif not await self._use_tools():
                    return
        except BaseException:
            # A call that got no answer gives its sample number back, so that the next try is the one replayed.
            samples, key = self._samples, self._counted
            if samples and key and samples[key] == self.sample + 1 and not loop.has_committed:
                samples[key] = self.sample
            raise

    async def _get_answer(self) -> None:
        """One accepted answer, from the store or else from the model."""
        context = self.context
        request = self.loop.request(self._model.info)
        key, missing, self._key, self._missing = self._key, self._missing, None, False
        if context.hooks:
            request, key, missing = await self._hooked(request), None, False
        key = key or self._key_of(request)
        if key is None or not context.replay.reads:
            return await self._buy(request, key)
        while key in in_flight:  # the same request is under way, and its answer will do
            landed = in_flight[key] = in_flight[key] or asyncio.Event()
            await landed.wait()
        in_flight[key] = None
        try:
            if (not missing or context.replay.is_outdated) and (stored := await self._replay(key)):
                return await self._announce(stored)
            await self._buy(request, key)
        finally:
            if waiting := in_flight.pop(key):
                waiting.set()

    async def _buy(self, request: CompletionRequest, key: bytes | None) -> None:
        """Ask until an answer is accepted. However it was reached, it is stored under the first request's key."""
        context, loop, turns = self.context, self.loop, self.run.turns
        first = len(turns)
        while True:
            if context.replay.mode == "only" and self._model.identity is not None:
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
                if key and whole and not turn.rejected and self._model.identity:
                    context.replay.save(key, verdict.content, turns[first:])
                if loop.calls or context.listener or context.hooks:
                    await self._announce(turn)
                if not turn.rejected:
                    return
            request = await self._hooked(loop.request(self._model.info))

    async def _hooked(self, request: CompletionRequest) -> CompletionRequest:
        for hook in self.context.hooks:
            request = copy.deepcopy(request)  # a hook may change it in place; the history must not follow
            request = replace(await call_hook(hook, "on_request", request) or request)
        return request

    def _key_of(self, request: CompletionRequest) -> bytes | None:
        identity = self.context.replay.identity
        if identity is None or not self._keyed or self.context.replay.mode == "off":
            return None
        key = request_key(identity, replace(request, max_tokens=None) if self.loop.plan.own_cap else request)
        if self._samples is not None and self._counted is None:
            self._counted, self.sample = key, self._samples.get(key, 0)
            self._samples[key] = self.sample + 1
        return sample_key(key, self.sample)

    async def _replay(self, key: bytes) -> Turn | None:
        context = self.context
        stored = (await context.replay.find([key], whole=True)).get(key)
        if not (stored and (turn := stored.as_turn()) and self.loop.replayed(turn.response)):
            return None
        if turn.model != self._model.id:
            self._fall_back("did not answer when this was stored")
        self.run.turns.append(turn)
        if context.listener:
            for event in replay(turn.model, turn.response):
                self._forward(event)
        return turn

    async def _ask(self, request: CompletionRequest) -> Turn | None:
        """The model's next turn, or None if the fallback is to be asked instead."""
        context, run, model = self.context, self.run, self._model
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
        self.loop.discard(response)
        if self._fall_back("refused"):
            return None
        said = f": {response.refusal}" if response.refusal else "."
        raise ProviderError(
            "refusal", f"{model.id} refused to answer{said}", provider_message=response.refusal
        )

    def _keep(self, draft: Draft, response: CompletionResponse, cost: float | None) -> Turn:
        turn = Turn(
            model=draft.model,
            response=response,
            cost_usd=cost,
            latency_s=perf_counter() - draft.started,
            first_token_s=draft.first_token_s,
            first_cost_usd=cost,
        )
        self.run.draft = None
        self.run.turns.append(turn)
        return turn

    def _keep_unfinished(
        self, draft: Draft, part: CompletionResponse, how: Literal["cut", "interrupted"]
    ) -> None:
        """Its tokens were never reported, so unless the model is free its cost is unknown."""
        self._keep(draft, part, 0.0 if self._model.info.prices == FREE else None).broken = how

    def _hear(self, event: Event) -> None:
        if (draft := self.run.draft) is None:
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
        if self.context.listener and not isinstance(event, Done):
            self.context.listener(event)

    def _fall_back(self, reason: str) -> bool:
        fallback = self.context.fallback
        if fallback is None or self._model is fallback:
            return False
        self.run.notes.append(f"{self._model.id} {reason}, so {fallback.id} was asked instead.")
        self._model, self.run.model = fallback, fallback.id
        return True

    async def _announce(self, turn: Turn) -> None:
        turn.tools = tuple(map(ToolUse, self.loop.calls))
        if self.context.listener:
            self.context.listener(turn)
        for hook in self.context.hooks:
            await call_hook(hook, "on_turn", turn)

    async def _use_tools(self) -> bool:
        """Whether every call now has its result."""
        for position, _ in self.loop.open_calls:
            await self._resolve(position, self._toolbox.use)
        return self.loop.step != "call_tools"

    async def take_result(self, position: int, result: ToolResult) -> None:
        """Accept the result of a call that the caller ran."""
        await self._resolve(position, lambda use: self._toolbox.finish(use, result))

    async def _resolve(self, position: int, work: Callable[[ToolUse], Awaitable[None]]) -> None:
        use = self.run.turns[-1].tools[position]
        try:
            await work(use)
        finally:
            # Also when a hook then stops the run: the tool did run, and the history must say so.
            if use.result:
                self.loop.resolved(position, replace(use.result, name=self.loop.calls[position].name))
        if self.context.listener:
            self.context.listener(use)

    @property
    def _toolbox(self) -> Toolbox:
        return self.context.toolbox or Toolbox((), self.context.hooks, False)
