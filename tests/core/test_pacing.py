import asyncio

import pytest
from support.server import Fail

import rig_nb as rig
from rig_nb_providers.transport.pacing import FIRST_WINDOW, Pacer

HI = rig.CompletionRequest([rig.Message.user("Hi")])


def filled(pacer):
    while pacer.enter(True):
        pass
    return pacer


async def test_prompt_answers_take_the_window_to_six_times_what_was_used():
    pacer = filled(Pacer())
    for _ in range(100):
        pacer.answered(0.2)
    assert pacer.window == 6 * FIRST_WINDOW
    filled(pacer)
    for _ in range(100):
        pacer.answered(2.0)
    assert pacer.window == 6 * FIRST_WINDOW


async def test_the_window_doubles_only_while_requests_wait_and_answers_stay_quick():
    pacer = filled(Pacer())
    for _ in range(100):
        pacer.answered(0.04)
    assert pacer.window == FIRST_WINDOW
    waiter = asyncio.create_task(pacer.wait(True))
    await asyncio.sleep(0)
    for _ in range(FIRST_WINDOW):
        pacer.answered(0.04)
    assert pacer.window == 2 * FIRST_WINDOW
    for _ in range(100):
        pacer.answered(2.0)
    assert pacer.window == 2 * FIRST_WINDOW
    waiter.cancel()


async def test_throttling_leaves_the_window_at_what_the_server_admitted():
    pacer = filled(Pacer())
    for _ in range(6):
        pacer.throttled(1)
        pacer.leave(True)
    assert pacer.window == pacer.in_flight == FIRST_WINDOW - 6


async def test_everyone_waits_when_nothing_is_admitted():
    pacer = Pacer()
    pacer.enter(True)
    pacer.throttled(30)
    pacer.leave(True)
    assert not pacer.enter(True)


@pytest.mark.parametrize(
    ("headers", "waits"),
    [
        ({"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "1m3.5s"}, True),
        ({"x-ratelimit-remaining-requests": "9", "x-ratelimit-reset-requests": "1m3.5s"}, False),
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "soon"}, False),
        (
            {
                "anthropic-ratelimit-requests-remaining": "0",
                "anthropic-ratelimit-requests-reset": "2999-01-01T00:00:00Z",
            },
            True,
        ),
    ],
)
async def test_a_used_up_allowance_pauses_the_endpoint(headers, waits):
    pacer = Pacer()
    pacer.read_rate_limits(headers)
    assert pacer.enter(True) is not waits


async def test_a_single_request_does_not_queue_behind_a_job():
    pacer = filled(Pacer())
    row = asyncio.create_task(pacer.wait(True))
    await asyncio.sleep(0)
    assert [pacer.enter(False) for _ in range(5)] == [True] * 4 + [False]
    prompt = asyncio.create_task(pacer.wait(False))
    await asyncio.sleep(0)
    pacer.leave(True)
    await prompt
    assert row.cancel()


async def test_a_cancelled_waiter_gives_its_place_back():
    pacer = filled(Pacer())
    waiter = asyncio.create_task(pacer.wait(True))
    await asyncio.sleep(0)
    pacer.leave(True)
    waiter.cancel()
    await asyncio.gather(waiter, return_exceptions=True)
    assert pacer.in_flight == FIRST_WINDOW - 1


async def test_passing_faults_are_retried_after_the_servers_delay(server):
    server.script = [Fail(429, headers={"retry-after-ms": 20}), Fail(503, headers={"retry-after-ms": 30})]
    events = [event async for event in rig.model("gpt-4o").stream(HI)]
    assert [event.delay for event in events if isinstance(event, rig.Retrying)] == [0.02, 0.03]
    assert events[-1].response.text == "You said: Hi"


@pytest.mark.parametrize(
    ("failure", "attempts"), [(Fail(400), 1), (Fail(503, headers={"retry-after": 0}), 5)]
)
async def test_retries_are_bounded(server, failure, attempts):
    server.answer = lambda _: failure
    with pytest.raises(rig.ProviderError):
        await rig.model("gpt-4o").complete(HI)
    assert len(server.requests) == attempts
