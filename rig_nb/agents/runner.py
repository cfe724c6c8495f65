"""The I/O around the turn loop: the store, the model and its fallback, tools and hooks."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Literal

from rig_nb_providers.types.errors import ProviderError, RigError
from rig_nb_providers.types.events import Done, Event, Progress, ReasoningDelta, Retrying, TextDelta
from rig_nb_providers.types.events import replay as replay_events
from rig_nb_providers.types.messages import ToolResult
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.response import CompletionResponse

from ..errors import InvalidOutput, NotStored
from ..limits.ledger import Attempts
from ..results.run import Run
from ..results.spend import Spend
from ..results.turn import Draft, ToolUse, Turn
from ..runtime.caller import on_caller
from ..store.answers import StoredAnswer
from ..store.keys import sample_key
from ..store.log import Account
from .context import Context
from .cut_input import check_read_whole
from .hooks import Edit, call_hook, sees_requests, through_hooks
from .loop import Loop, Verdict
from .toolbox import Toolbox

OUTAGES = ("unavailable", "timeout", "stream_cut")


class Runner:
    """Takes one loop to its end, or to calls that the caller must run, and writes what happens into `run`.

    A job gives each row's `key` and `sample`, and says whether it has already found it `missing` from the
    store. A call that has no `sample` yet draws one. Unless `keyed`, nothing is replayed or stored.
    """

    __slots__ = (
        "_account",
        "_checks_on_caller",
        "_drawn",
        "_held",
        "_key",
        "_keyed",
        "_missing",
        "_model",
        "abandoned",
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
        key: bytes | None = None,
        sample: int | None = None,
        missing: bool = False,
        keyed: bool = True,
        checks_on_caller: bool = False,
    ) -> None:
        self.context, self.loop, self.run = context, loop, run or Run(model=context.model.id)
        # A resumed run stays with the fallback, if it had come to that.
        fell_back = context.fallback and self.run.model != context.model.id
        self._model = context.fallback if context.fallback and fell_back else context.model
        self._account = context.account or Account(context.replay.db, self.run.id, self.run.started)
        self._key, self.sample, self._missing = key, sample, missing
        self._keyed = keyed and context.replay.is_used
        self._checks_on_caller = checks_on_caller or context.checks_on_caller
        self._drawn: bytes | None = None
        self._held: bytes | None = None
        self.abandoned = False  # the caller has left: an answer in flight is stored, and nothing more is done

    @property
    def first_request(self) -> CompletionRequest:
        return self.loop.request(self.context.model.info)

    async def is_stored(self) -> bool:
        """Whether this question has been answered before, for telling what it is likely to cost."""
        if not self.context.replay.reads or any(map(sees_requests, self.context.hooks)):
            return False
        key = await self._key_of(None)
        return await self.context.replay.find_for(self.loop, None, key, self.sample or 0) is not None

    def give_back_sample(self) -> None:
        if self._drawn and self.context.samples:
            self.context.samples.give_back(self._drawn, self.sample or 0)
            self._drawn = None

    async def drive(self) -> None:
        loop = self.loop
        try:
            while loop.step != "finish":
                if loop.step == "call_model":
                    await self._get_answer()
                elif not await self._use_tools():
                    return
        except BaseException:
            if not loop.has_committed:
                self.give_back_sample()
            raise

    async def _get_answer(self) -> None:
        """One accepted answer, from the store or else from the model."""
        context, replay = self.context, self.context.replay
        request, edit = self.loop.request(self._model.info), None
        key, missing, self._key, self._missing = self._key, self._missing, None, False
        if context.hooks:
            request, edit = await through_hooks(context.hooks, request)
        if not self._keyed:
            return await self._buy(request, None)
        if edit or key is None:
            key, missing = await self._key_of(edit), False
        if not replay.reads and replay.is_held(key):
            return await self._buy(request, key)
        if not replay.try_hold(key):
            await replay.hold_one(key)  # the same request is under way, and its answer will do
        self._held = key
        try:
            looks = replay.reads and (not missing or replay.is_outdated)
            stored = await replay.find_for(self.loop, edit, key, self.sample or 0) if looks else None
            if not (stored and await self._replay(stored)):
                await self._buy(request, key)
        finally:
            self._release()

    def _release(self) -> None:
        """Comes before any wait for the caller, who may be the one that is waiting for this key."""
        if self._held:
            self.context.replay.release_one(self._held)
            self._held = None

    async def _key_of(self, edit: Edit | None) -> bytes:
        context = self.context
        await context.replay.open()
        key = context.replay.key_for(self.loop, edit)
        if self.sample is None and context.samples:
            self.sample, self._drawn = await context.samples.draw(key), key
        return sample_key(key, self.sample or 0)

    async def _replay(self, stored: StoredAnswer) -> bool:
        """Take a stored answer, unless it no longer passes. A stored failure is raised again."""
        turn = stored.as_turn()
        if turn is None:
            return False
        if self._checks_on_caller:
            self._release()
            passes = await on_caller(partial(self.loop.replayed, turn.response))
        else:
            passes = self.loop.replayed(turn.response)
        if not passes:
            if failure := stored.failure:
                self.run.turns.append(turn)
                raise failure
            return False
        if turn.model != self._model.id:
            self._fall_back("did not answer when this was stored")
        self.run.turns.append(turn)
        if self.context.listener:
            for event in replay_events(turn.model, turn.response):
                self._forward(event)
        await self._announce(turn)
        return True

    async def _buy(self, request: CompletionRequest, key: bytes | None) -> None:
        """Ask until an answer is accepted. However it ends, that is stored under the first request's key."""
        context, loop, turns = self.context, self.loop, self.run.turns
        first = len(turns)

        def keep(turn: Turn, failure: RigError | None = None) -> None:
            # An answer that the budget cut short is not the answer to the request as it was keyed.
            is_lowered = sent is not request and sent.max_tokens not in (
                request.max_tokens,
                self._model.info.output_tokens,
            )
            if key and self._model.identity and not (is_lowered and turn.finish_reason == "length"):
                context.replay.save(key, turn.response.content, turns[first:] or [turn], failure)

        while True:
            if context.replay.mode == "only" and self._model.identity is not None:
                raise NotStored(
                    f"No stored answer from {self._model.id} fits this request, and cache is 'only'."
                )
            sent = context.limiter.capped(self._model, request) if context.limiter.budget else request
            if (turn := await self._ask(sent)) is not None:
                try:
                    if not self._is_usable(sent, turn):
                        verdict = None
                    elif self._checks_on_caller or self.abandoned:
                        verdict = await self._judged_by_caller(turn, keep)
                    else:
                        verdict = loop.answered(turn.response)
                except (InvalidOutput, ProviderError) as error:
                    turn.rejected = str(error) if isinstance(error, InvalidOutput) else None
                    if (
                        getattr(error, "category", None) != "context_length"
                    ):  # the server's setting may change
                        keep(turn, error)
                    raise
                except Exception:
                    keep(turn)
                    raise
                if verdict:
                    turn.rejected = verdict.rejected
                    if verdict.content is not turn.response.content:
                        turn.response = replace(turn.response, content=tuple(verdict.content))
                    if not turn.rejected:
                        keep(turn)
                    if loop.calls or context.listener or context.hooks:
                        await self._announce(turn)
                    if not turn.rejected:
                        return
            request = loop.request(self._model.info)
            if context.hooks:
                self._release()
                request = (await through_hooks(context.hooks, request))[0]

    def _is_usable(self, request: CompletionRequest, turn: Turn) -> bool:
        """False if the fallback is to be asked instead. Raises for a refusal, or for input that was cut."""
        response = turn.response
        if response.finish_reason != "content_filter":
            check_read_whole(request, response.usage.input_tokens, turn.model)
            return True
        if not self.abandoned and self._fall_back("refused"):
            return False
        said = f": {response.refusal}" if response.refusal else "."
        raise ProviderError(
            "refusal", f"{turn.model} refused to answer{said}", provider_message=response.refusal
        )

    async def _judged_by_caller(self, turn: Turn, keep: Callable[[Turn], None]) -> Verdict:
        """The answer is first kept unjudged, since it is paid for and every replay judges it again."""
        keep(turn)
        if self.abandoned:
            raise asyncio.CancelledError
        self._release()
        verdict: Verdict = await on_caller(partial(self.loop.answered, turn.response))
        return verdict

    async def _ask(self, request: CompletionRequest) -> Turn | None:
        """The model's next turn, or None if the fallback is to be asked instead."""
        context, run, model = self.context, self.run, self._model
        if context.substitute and model is context.model and (given := await context.substitute(request)):
            turn = self._add_turn(Draft(model.id, perf_counter()), *given)
            turn.latency_s = 0.0  # nobody timed it
            return turn
        draft = run.draft = Draft(model.id, perf_counter())
        attempts = Attempts(context.limiter, self._account, model, self._hear, self._begin)
        try:
            response = await attempts.complete(request, streamed=context.streamed)
            if response.paused:
                response = await attempts.resume(request, response, streamed=context.streamed)
        except ProviderError as error:
            if error.partial:
                self._add_turn(draft, error.partial, attempts.spend.cost_usd, attempts.spend, "cut")
            failed = error.category in (*OUTAGES, "refusal") and not self.abandoned
            if failed and self._fall_back(f"failed ({error.category})"):
                return None
            raise
        except asyncio.CancelledError:
            if draft.text or draft.reasoning:
                self._add_turn(draft, draft.so_far(), attempts.spend.cost_usd, attempts.spend, "interrupted")
            raise
        finally:
            run.draft = None
            if not self.abandoned:
                run.spend.include(attempts.spend)
        return self._add_turn(draft, response, attempts.spend.cost_usd, attempts.spend)

    def _begin(self) -> None:
        if self.abandoned:
            raise asyncio.CancelledError
        if self.run.draft:
            self.run.draft.begin()

    def _add_turn(
        self,
        draft: Draft,
        response: CompletionResponse,
        cost: float | None,
        spend: Spend | None = None,
        broken: Literal["cut", "interrupted"] | None = None,
    ) -> Turn:
        # What the answer itself cost is known even where an attempt before it may have been billed.
        answer_cost = spend.known_cost_usd if spend and spend.known_cost_usd else cost
        turn = Turn(
            model=draft.model,
            response=response,
            cost_usd=cost,
            latency_s=perf_counter() - draft.started,
            first_token_s=draft.first_token_s,
            first_cost_usd=answer_cost,
            requests=spend.requests if spend else 1,
            broken=broken,
        )
        self.run.draft = None
        if not self.abandoned:
            self.run.turns.append(turn)
        return turn

    def _hear(self, event: Event) -> None:
        if (draft := self.run.draft) is None:
            return
        if isinstance(event, (TextDelta, ReasoningDelta)):
            (draft.text if isinstance(event, TextDelta) else draft.reasoning).append(event.text)
            if draft.first_token_s is None:
                draft.first_token_s = perf_counter() - draft.started
                draft.progress = draft.retrying = None
        elif isinstance(event, Progress):
            draft.progress = event
        elif isinstance(event, Retrying):
            draft.retrying, draft.on_wire = f"Trying again in {event.delay:.1f} s. {event.error}", False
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
        self._release()
        turn.tools = tuple(map(ToolUse, self.loop.calls))
        if self.context.listener:
            self.context.listener(turn)
        for hook in self.context.hooks:
            await call_hook(hook, "on_turn", turn)

    async def _use_tools(self) -> bool:
        """Whether every call now has its result."""
        uses = self.run.turns[-1].tools
        await self._toolbox.use_all({at: uses[at] for at, _ in self.loop.open_calls}, self._resolve)
        return self.loop.step != "call_tools"

    async def take_result(self, position: int, result: ToolResult) -> None:
        """Accept the result of a call that the caller ran."""
        try:
            await self._toolbox.finish(self.run.turns[-1].tools[position], result)
        finally:
            self._resolve(position)

    def _resolve(self, position: int) -> None:
        use = self.run.turns[-1].tools[position]
        if use.result:
            self.loop.resolved(position, replace(use.result, name=self.loop.calls[position].name))
        if self.context.listener and use.status != "running":
            self.context.listener(use)

    @property
    def _toolbox(self) -> Toolbox:
        return self.context.toolbox or Toolbox((), self.context.hooks, False)
