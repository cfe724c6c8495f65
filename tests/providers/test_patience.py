"""Waits at their real length, on an event loop whose clock jumps to the next timer."""

import asyncio
import random
import selectors
from collections import Counter, deque

import httpx
import pytest
from support.endpoints import KEY, Scripted, refusal

from rig_nb_providers.registry import model
from rig_nb_providers.transport import body, pacing, retries, timeouts
from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.model import CallOptions


class JumpingLoop(asyncio.SelectorEventLoop):
    now = 1000.0

    def __init__(self):
        loop = self

        class Selector(selectors.SelectSelector):
            def select(self, timeout=None):
                loop.now += timeout + 1e-7
                return []

        super().__init__(Selector())

    def time(self):
        return self.now


@pytest.fixture
def run(monkeypatch):
    """Gives a coroutine's result, and the seconds that it took."""
    loop = JumpingLoop()
    for module in (body, pacing, retries, timeouts):
        monkeypatch.setattr(module, "monotonic", loop.time)
    monkeypatch.setattr(pacing, "thread_time", lambda: 0)
    monkeypatch.setattr(retries, "random", random.Random(0))

    def run(work):
        began = loop.now
        return loop.run_until_complete(work), loop.now - began

    yield run
    loop.close()


def now():
    return asyncio.get_running_loop().time()


class Job:
    """Asks about rows with 512 workers. `serve(row, attempt)` gives a reply, or None for an answer."""

    def __init__(self, serve, **options):
        self.attempts = Counter()

        async def answer(request):
            row = int(request.content)
            self.attempts[row] += 1
            return await serve(row, self.attempts[row]) or {}

        options = {"api_key": KEY, "timeout": None, **options}
        self.endpoint = model("groq/x", transport=Scripted(answer), **options).endpoint

    def ask(self, row, model="x", bulk=True):
        options = CallOptions(bulk=bulk, job=self if bulk else None)
        return self.endpoint.fetch("/", b"%5d" % row, dict, options=options, model=model)

    async def errors(self, count):
        rows, errors = iter(range(count)), []

        async def work():
            for row in rows:
                try:
                    await self.ask(row)
                except ProviderError as error:
                    errors.append(error)

        await asyncio.gather(*(work() for _ in range(512)))
        return errors


def per_minute(limit, *, rejections_count=False):
    admitted = deque()

    async def serve(row, attempt):
        while admitted and admitted[0] < now() - 60:
            admitted.popleft()
        full = len(admitted) >= limit
        if rejections_count or not full:
            admitted.append(now())
        await asyncio.sleep(0.05 if full else 1)
        return httpx.Response(429) if full else None

    return serve


@pytest.mark.parametrize(("limit", "rows"), [(3, 20), (15, 100), (200, 800)])
@pytest.mark.parametrize("rejections_count", [False, True])
def test_a_job_outwaits_a_limit_by_the_minute_that_has_no_headers(run, limit, rows, rejections_count):
    job = Job(per_minute(limit, rejections_count=rejections_count))
    errors, seconds = run(job.errors(rows))
    assert not errors and seconds < 60 * rows / limit * (4 if rejections_count else 1.3)


def test_single_requests_outwait_it_too(run):
    job = Job(per_minute(15))

    async def loop():
        return [await job.ask(row, bulk=False) for row in range(50)]

    assert len(run(loop())[0]) == 50


@pytest.mark.parametrize(("status", "share"), [(529, 0.9), (503, 0.9), (529, 0.4), (529, 0.05)])
def test_an_overload_fails_no_row(run, status, share):
    chance, until = random.Random(1), []

    async def serve(row, attempt):
        until.append(now() + 120)
        rejected = len(until) > 20 and now() < until[0] and chance.random() < share
        await asyncio.sleep(0.05 if rejected else 1)
        return httpx.Response(status) if rejected else None

    errors, seconds = run(Job(serve).errors(1000))
    assert not errors and seconds < (180 if share > 0.1 else 15)


@pytest.mark.parametrize("status", [429, 529])
def test_all_give_up_together_on_a_model_that_answers_nobody_and_the_next_job_starts_afresh(run, status):
    replies = [httpx.Response(status)]

    async def serve(row, attempt):
        await asyncio.sleep(0.05)
        return replies[0]

    job = Job(serve)
    errors, seconds = run(job.errors(100))
    assert len(errors) == 100 and 150 < seconds < 200 and job.attempts.total() < 220
    replies[0] = None
    errors, seconds = run(job.errors(100))
    assert not errors and seconds < 5


def test_a_row_that_alone_breaks_the_server_fails_by_itself(run):
    async def serve(row, attempt):
        await asyncio.sleep(1)
        return httpx.Response(503) if row == 50 else None

    (error,), seconds = run(Job(serve).errors(100))
    assert not error.overloaded and seconds < 40


@pytest.mark.parametrize("seconds", [45, 300])
def test_a_server_with_one_thread_is_asked_once_for_each_row(run, seconds):
    thread = asyncio.Lock()

    async def serve(row, attempt):
        async with thread:
            await asyncio.sleep(seconds)

    job = Job(serve)
    assert not run(job.errors(60))[0] and job.attempts.total() == 60


@pytest.mark.parametrize(
    "seconds",
    [lambda row: 620, lambda row: 620 if row == 30 else 45, lambda row: 200 if row % 3 == 0 else 1],
    ids=["all", "one", "a-third"],
)
def test_long_answers_are_bought_once(run, seconds):
    job = Job(lambda row, _: asyncio.sleep(seconds(row)))
    assert not run(job.errors(100))[0] and job.attempts.total() == 100


def test_a_quick_job_does_not_set_the_pace_for_a_slow_one(run):
    job = Job(lambda row, _: asyncio.sleep(620 if row == 999 else 1))
    run(job.errors(100))
    other = CallOptions(bulk=True, job=Job(None))

    async def ask():
        await job.endpoint.fetch("/", b"999", dict, options=other, model="x")

    run(ask())
    assert job.attempts[999] == 1


def test_hung_requests_cost_a_job_about_a_minute(run):
    job = Job(lambda row, attempt: asyncio.sleep(1e6 if row in (3, 99) and attempt == 1 else 1))
    errors, seconds = run(job.errors(100))
    assert not errors and 60 < seconds < 70 and job.attempts.total() == 102


def test_a_request_is_taken_for_hung_only_once(run):
    job = Job(lambda row, _: asyncio.sleep(620 if row == 3 else 1))
    assert not run(job.errors(100))[0] and job.attempts[3] == 2


@pytest.mark.parametrize(("timeout", "attempts", "longest"), [(None, 1, 3700), (30, 2, 65)])
def test_an_answer_that_never_comes_is_not_bought_again_and_again(run, timeout, attempts, longest):
    job = Job(lambda *_: asyncio.sleep(1e6), timeout=timeout)
    (error,), seconds = run(job.errors(1))
    assert (error.category, error.may_be_billed, job.attempts[0]) == ("timeout", True, attempts)
    assert seconds < longest


@pytest.mark.parametrize(("answering", "outcome"), [(False, b"end"), (True, "timeout")])
def test_silence_is_thinking_before_the_answer_begins_and_a_stall_after(run, answering, outcome):
    async def pieces():
        yield b"start"
        await asyncio.sleep(900)
        yield b"end"

    async def read(reply):
        await reply.read()
        reply.progressed(answering)
        return await reply.read()

    async def ask():
        server = Scripted(httpx.Response(200, content=pieces()))
        endpoint = model("groq/x", api_key=KEY, transport=server, timeout=None, max_retries=0).endpoint
        try:
            return await endpoint.exchange("POST", "/", b"{}", read)
        except ProviderError as error:
            return error.category

    assert run(ask())[0] == outcome


def test_a_used_up_limit_holds_back_only_its_model_and_key(run):
    used_up = {"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "50s"}
    server = Scripted(httpx.Response(200, json={}, headers=used_up), {})

    async def ask(name, key):
        await model("groq/x", api_key=key, transport=server).endpoint.fetch("/", b"{}", dict, model=name)

    waits = [round(run(ask(*each))[1]) for each in [("a", KEY), ("b", KEY), ("a", "another"), ("a", KEY)]]
    assert waits == [0, 0, 0, 50]


def test_a_job_finds_its_pace_within_three_rounds(run):
    errors, seconds = run(Job(lambda *_: asyncio.sleep(0.2)).errors(16 + 64 + 256 + 512))
    assert not errors and seconds < 0.9


def test_a_job_after_quicker_work_finds_its_pace_as_soon(run):
    job = Job(lambda _, attempt: asyncio.sleep(0.06 if len(job.attempts) == attempt == 1 else 0.2))
    run(job.errors(1))
    errors, seconds = run(job.errors(100))
    assert not errors and seconds < 0.5


async def test_every_request_is_admitted_and_every_failed_one_reported():
    server = Scripted(refusal(401, "Expired"), refusal(502, "Lost", **{"retry-after": "0"}), {})
    steps = []

    async def admit():
        steps.append(len(server.requests))

    options = CallOptions(admit=admit, on_event=lambda event: steps.append(event.error.may_be_billed))
    tokens = iter(["token-1", "token-2", "token-3"])
    await model("groq/x", api_key=tokens.__next__, transport=server).endpoint.fetch(
        "/", b"{}", dict, options=options
    )
    assert repr(steps) == "[0, False, 1, True, 2]"
