"""What a cell says beside its answer."""

from support.server import Say


def test_a_failure_is_told_once_and_the_history_can_be_opened(kernel, server):
    server.answer = lambda _: Say(calls=[("again", {})])
    kernel.run("def again(): return 1")
    cell = kernel.run("%%prompt -m gpt-4o --tool again --max-turns 2\nLoop", check=False)
    assert (cell.text + cell.traceback).count("had not finished") == 1
    assert "had not finished" not in cell.html

    server.script = ["First answer", "Second answer"]
    assert "History" not in kernel.run("%%prompt -m gpt-4o --chat talk\nFirst question").html
    html = kernel.run("%%prompt -m gpt-4o --chat talk\nSecond question").html
    assert all(
        text in html for text in ("History that was sent: 2 messages", "First question", "First answer")
    )
