"""A caller that waits for work is never stuck, and leaves none running behind."""

import asyncio
import threading

import pytest
from support.books import Books
from support.interrupts import until

import rig_nb as rig
from rig_nb.runtime import bridge, cell, loops, state


def test_an_interrupt_just_as_work_begins_ends_that_work(monkeypatch):
    began, ended, loop = threading.Event(), threading.Event(), loops.background.started()
    hand_over = loop.call_soon_threadsafe

    def interrupted(*arguments):
        monkeypatch.undo()
        hand_over(*arguments)
        began.wait()
        raise KeyboardInterrupt

    async def run():
        began.set()
        try:
            await asyncio.sleep(60)
        finally:
            ended.set()

    monkeypatch.setattr(loop, "call_soon_threadsafe", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bridge.wait(bridge.Work(run))
    assert ended.is_set()


@pytest.mark.parametrize("awaited", [False, True])
def test_the_question_about_cost_is_asked_while_a_hook_waits_for_a_prompt_of_its_own(monkeypatch, awaited):
    books, asked, done = Books(), [], []
    monkeypatch.setattr(cell, "confirm", lambda question: asked.append(question) or True)

    class Asking(rig.Hook):
        def on_turn(self, turn):
            limit = state.current.cell.soft_limit
            until(lambda: asked or limit._asking.locked())
            rig.prompt("Is that right?", books.model(), temperature=0)

    rows = [f"{number} " + "word " * 90_000 for number in range(3)]
    options = {"model": books.model(), "hooks": [Asking()], "max_tokens": 10}

    def run():
        frame = asyncio.run(rig.agenerate(rows, **options)) if awaited else rig.generate(rows, **options)
        done.append(set(frame.rig_status))

    threading.Thread(target=run, daemon=True).start()
    until(lambda: done, 20)
    assert done == [{"ok"}] and asked
