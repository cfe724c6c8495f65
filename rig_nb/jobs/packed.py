"""The executor that asks about several rows in each request."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Message, Text
from rig_nb_providers.types.response import CompletionResponse, Usage

from ..agents.context import Context
from ..agents.hooks import sees_requests
from ..agents.loop import Loop
from ..agents.plan import Plan
from ..agents.runner import Runner
from ..errors import InvalidOutput
from ..results.dry_run import Forecast
from ..results.run import Run
from ..results.turn import Turn
from ..schemas import InvalidAnswer
from ..store.keys import Keys
from . import pack_trial
from .executor import Executor, Request, Sender
from .job import Job
from .live import Live
from .outcomes import Detail
from .pack_format import PackFormat, row_ids
from .plan import packed_key
from .single import Single
from .task import thinking_tokens

LIKELY_SIZE = 25  # for estimates, before "auto" has chosen
_SHRINK = 4  # how many times smaller the packs are in which rows are asked again
_UNKNOWN_CONTEXT, _UNKNOWN_OUTPUT = 4096, 4096
_MOST_TEXT_TOKENS = 16_000  # models read longer messages less well, whatever their context
_DENSE_BYTES_PER_TOKEN = 3
_ID_TOKENS, _ID_SCHEMA_TOKENS = 4, 12
_REPLAYED = "That was in an earlier run, and costs nothing now. To ask again: --retry (retry=True)."

type Deliver = Callable[[int, Any, Run | None], None]
"""Takes a row's position and value, and the run that brought it, or None if it was stored."""


class Packed(Executor):
    """Rows are still validated and stored one by one. One that a pack leaves out, repeats or answers badly
    goes into a smaller pack, and in the end is asked alone. A pack's own failure fails no row."""

    def __init__(self, job: Job, sender: Sender, size: int | Literal["auto"]) -> None:
        super().__init__(job)
        _check_can_pack(job, size)
        self._sender, self._size, self._single = sender, size, Single(job, sender)
        self._format = PackFormat(
            job.task.row_answer(job.chosen, job.models), job.chosen, job.task.rows.affixes
        )
        self._plans: dict[int, tuple[list[str], Plan]] = {}
        info, single = job.model.info, job.request_plan
        self._thinking = thinking_tokens(single, job.model)
        self._answer_tokens = job.task.answer_tokens()
        self._shared_tokens = job.tokens_before_row(self._format.plan(single, []))
        self._context_room = (info.context_tokens or _UNKNOWN_CONTEXT) - self._shared_tokens - self._thinking
        self._output_room = (info.output_tokens or _UNKNOWN_OUTPUT) - self._thinking

    async def run(self, positions: Sequence[int]) -> None:
        """A job that gave up without one valid answer has no failed rows to replay, so its stop is stored."""
        job, replay, size = self.job, self.job.context.replay, self._size
        if not positions:
            return
        if not job.outcomes.ok and (found := await replay.find([self._key_of_rest(positions, size)])):
            (stop,) = found.values()
            job.stop(InvalidOutput(f"{stop.failure} {_REPLAYED}"))
            return
        await self._ask_in_rounds(positions)
        if not job.outcomes.ok and isinstance(reason := job.stop_reason, InvalidOutput):
            free = Turn(model=job.model.id, response=CompletionResponse(), cost_usd=0.0, latency_s=0.0)
            replay.save(self._key_of_rest(positions, size), (), [free], reason)

    def _key_of_rest(self, positions: Sequence[int], size: int | str) -> bytes:
        """One key for asking about all the rows that are still pending, in packs of this size."""
        keys, statuses = self.job.plan.to_ask, self.job.outcomes.statuses
        pending = b"".join([keys[position] for position in positions if statuses[position] == "pending"])
        return Keys(f"packs of {size}", pending).of(Message.user(""))

    async def _ask_in_rounds(self, positions: Sequence[int]) -> None:
        job = self.job
        if job.context.replay.mode == "only":
            self._size = 1
        if self._size == "auto":
            self._size = await pack_trial.best_size(job, self._try)
        under_way = await self._under_way(positions)
        for size in (self._size, self._size // _SHRINK, 1):
            taken = {position for pack in under_way for position in pack.positions}
            left = [p for p in positions if job.outcomes.statuses[p] == "pending" and p not in taken]
            groups = list(self._groups(left, size))
            requests = [self._request(group) for group in groups]
            await self._sender.send([*under_way, *requests])
            # A row that was asked alone has had its last try.
            positions, under_way = [p for group in groups if len(group) > 1 for p in group], []
            positions += [position for position in taken if position is not None]

    def _request(self, group: list[int]) -> Request:
        return Pack(self, group, tuple(map(self.job.plan.to_ask.__getitem__, group)), self.job.succeed)

    async def _under_way(self, positions: Sequence[int]) -> list[Pack]:
        """Packs that an earlier run sent and did not see the end of. They are paid for, so they stay as they are."""
        position_of = {self.job.plan.to_ask[position]: position for position in positions}
        groups = [keys for keys in await self._sender.under_way(position_of) if len(keys) > 1]
        return [
            Pack(self, [position_of.pop(k, None) for k in keys], keys, self.job.succeed) for keys in groups
        ]

    def _groups(self, positions: Sequence[int], size: int) -> Iterator[list[int]]:
        """Rows in order, as many to a group as `size`, the context and the output limit allow."""
        group: list[int] = []
        text = answers = 0
        for position in positions:
            tokens = self.job.plan.text_bytes(position) // _DENSE_BYTES_PER_TOKEN
            answer = self._room_for_answer(tokens)
            if group and not (
                len(group) < size and self._fits(len(group) + 1, text + tokens, answers + answer)
            ):
                yield group
                group, text, answers = [], 0, 0
            group.append(position)
            text, answers = text + tokens, answers + answer
        if group:
            yield group

    def _room_for_answer(self, text_tokens: int) -> int:
        """Twice the likely size. An answer in free text, such as a translation, may be as long as its row."""
        likely = self._answer_tokens if self.job.chosen.schema else max(self._answer_tokens, text_tokens)
        return min(2 * likely, self.job.chosen.max_tokens or 2 * likely) + _ID_TOKENS

    def _fits(self, rows: int, text: int, answers: int) -> bool:
        sent = text + rows * (_ID_TOKENS + _ID_SCHEMA_TOKENS)
        return (
            text <= _MOST_TEXT_TOKENS
            and answers <= self._output_room
            and sent + answers <= self._context_room
        )

    def _plan_for(self, rows: int) -> tuple[list[str], Plan]:
        if rows not in self._plans:
            ids, single = row_ids(rows), self.job.request_plan
            # One row's cap has the room for thinking. The user's own cap is for each row.
            each = self.job.chosen.max_tokens or 2 * self._answer_tokens
            cap = single.max_tokens and single.max_tokens + rows * (each + _ID_TOKENS)
            plan = replace(self._format.plan(single, ids), max_tokens=cap, own_cap=cap is not None)
            self._plans[rows] = ids, plan
        return self._plans[rows]

    async def ask(self, pack: Pack, context: Context) -> bool:
        job, replay = self.job, context.replay
        keys = [packed_key(key, pack.trial_size) for key in pack.keys]
        rows = {n: position for n, position in enumerate(pack.positions) if position is not None}
        bought: dict[int, str] = {}
        run = error = None
        alone = () if pack.trial_size else pack.keys
        is_last_try = len(alone) == 1
        async with replay.claim([*keys, *alone]):
            # Another job may have stored some of these since this one was planned, from a pack or alone.
            found = await replay.find([*keys, *alone]) if pack.trial_size or replay.is_outdated else {}
            stored = {n: found[keys[n]].text for n in rows if keys[n] in found}
            for n in rows if found and alone else ():
                if (row := found.get(alone[n])) and row.created > job.entry.started and not row.failure:
                    stored[n] = row.text
            if not is_last_try and (wanted := {n: at for n, at in rows.items() if n not in stored}):
                bought, run, error = await self._buy(keys, rows, wanted, context)
        valid = (
            await job.plan.checking(partial(self._valid, texts, rows)) if (texts := stored | bought) else {}
        )
        for n, value in valid.items():
            pack.deliver(rows[n], value, run if n in bought else None)
        if is_last_try and not valid:
            return await self._single.ask(rows[0], context)
        if not valid:
            job.report(error or InvalidOutput("No pack got a valid answer. Try a smaller pack, or none."), [])
        return bool(valid)

    async def _buy(
        self, keys: list[bytes], rows: dict[int, int], wanted: dict[int, int], context: Context
    ) -> tuple[dict[int, str], Run, Exception | None]:
        """Each row's answer is stored before it is checked: it is paid for, and every replay checks it again."""
        job = self.job
        ids, plan = self._plan_for(len(keys))
        prompts = [job.plan.text(rows[n]) if n in rows else "" for n in range(len(keys))]
        loop = Loop(
            plan, [self._format.message(ids, prompts)], lambda reply, _: self._format.answers(reply, ids)
        )
        runner = Runner(context, loop, keyed=False)
        run = runner.run
        try:
            error = await job.drive(runner)
        finally:  # an interrupt may end a hook after the answer has landed
            answers = {n: loop.value[ids[n]] for n in wanted if ids[n] in (loop.value or ())}
            if run.turns:
                share = Detail.of(run).divided(len(wanted))
                turns = [share.as_turn(run.turns[-1])]
                for n, position in wanted.items():
                    job.add_detail(position, share)
                    if n in answers:
                        context.replay.save(keys[n], (Text(answers[n]),), turns)
        return answers, run, error

    def _valid(self, texts: dict[int, str], positions: dict[int, int]) -> dict[int, Any]:
        valid = {}
        for n, text in texts.items():
            try:
                valid[n] = self.job.task.read(text, positions[n], False, False)
            except InvalidAnswer:
                continue
        return valid

    async def _try(self, keys: dict[int, bytes], size: int, sample: int) -> dict[int, Any]:
        """For the trial of sizes. Only the first answers to single rows are the job's own."""
        job, values = self.job, {}

        def deliver(position: int, value: Any, run: Run | None) -> None:
            values[position] = value
            if (size, sample) == (1, 0) and position in job.plan.to_ask:
                job.succeed(position, value, run)

        requests: list[Request]
        if size == 1:
            requests = [self._single.trial(p, key, sample, deliver) for p, key in keys.items()]
        else:
            groups = self._groups(list(keys), size)
            requests = [Pack(self, group, tuple(keys[p] for p in group), deliver, size) for group in groups]
        await Live(job).send(
            requests
        )  # each step waits for the last, which a batch would make a matter of days
        return values

    def forecast(self) -> Forecast:
        job, alone = self.job, self.job.forecast()
        size = LIKELY_SIZE if self._size == "auto" else self._size
        if not alone.requests or (self._size == "auto" and alone.requests < pack_trial.FEWEST_ROWS):
            return self._sender.forecast(alone)
        text = job.plan.row_tokens / alone.requests
        room = self._room_for_answer(int(text))
        fitting = next((n for n in range(size, 1, -1) if self._fits(n, int(n * text * 4 / 3), n * room)), 1)
        if fitting == 1:
            return self._sender.forecast(alone)
        requests = math.ceil(alone.requests / fitting)
        rows, first = alone.requests / requests, job.plan.text(next(iter(job.plan.to_ask)))
        said_once = (len(first) - len(self._format.own_text(first))) // 4
        sent = self._shared_tokens + rows * (text - said_once + _ID_TOKENS + _ID_SCHEMA_TOKENS)
        answer = min(self._answer_tokens, alone.each.output_tokens)
        each = Usage(round(sent), round(alone.each.output_tokens + (rows - 1) * answer))
        if self._size == "auto":
            tried = 2 * pack_trial.sample_size(job) / requests
            each += Usage(round(tried * alone.each.input_tokens), round(tried * alone.each.output_tokens))
        return self._sender.forecast(Forecast(job.model, each, requests))


@dataclass(slots=True)
class Pack(Request):
    """A position is None where a pack that is already under way has a row that is no longer wanted."""

    executor: Packed
    positions: Sequence[int | None]
    keys: tuple[bytes, ...]
    deliver: Deliver
    trial_size: int = 0

    @property
    def has_gaps(self) -> bool:
        return None in self.positions

    async def send(self, context: Context) -> bool:
        return await self.executor.ask(self, context)


def _check_can_pack(job: Job, size: int | str) -> None:
    examples_have_files = any(type(part) is not Text for m in job.chosen.examples for part in m.content)
    if job.task.rows.has_attachments or examples_have_files:
        raise InputError("Rows with files of their own cannot be packed. Leave out pack.")
    if job.context.toolbox:
        raise InputError("Rows that may call tools cannot be packed. Leave out pack, or the tools.")
    if job.chosen.search:
        raise InputError("A search's sources belong to a whole request, so its rows cannot be packed.")
    if any(map(sees_requests, job.context.hooks)):
        raise InputError("A hook with on_request sees one row at a time, so the rows cannot be packed.")
    if size == "auto" and job.chosen.schema is None:
        raise InputError(
            'pack="auto" compares answers, and free text is never the same twice. Give a number.'
        )
