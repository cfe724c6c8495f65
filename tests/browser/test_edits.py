"""What JupyterLab really reports of deleted cells, and Run All over cells that were left behind."""

from playwright.sync_api import expect
from support.server import Say


def delete(lab, index):
    lab.page.evaluate(
        "index => { window.jupyterapp.shell.currentWidget.content.activeCellIndex = index }", index
    )
    lab.command("notebook:delete-cell")


def sources(lab):
    script = "window.jupyterapp.shell.currentWidget.model.sharedModel.cells.map(cell => cell.source)"
    return [source for source in lab.page.evaluate(script)[2:] if source]


def test_the_history_is_what_the_notebook_shows(lab, server):
    server.script = ["One", "Two", Say(["Three ", *[""] * 5000], interval=0.02), "Four"]
    lab.execute("%%prompt --chat shown\nFirst")
    lab.execute("%%prompt --chat shown\nA secret")
    expect(lab.execute("%%prompt --chat shown\nThird", wait=False)).to_contain_text("Three")
    lab.interrupt()
    expect(lab.output(4)).to_contain_text("Interrupted")
    lab.page.evaluate("async () => { try { await window.running } catch {} }")
    delete(lab, 3)
    expect(lab.execute("%%prompt -c\nFourth")).to_contain_text("Turn 3 of the conversation shown")
    sent = [message["content"].strip() for message in server.requests[-1]["messages"]]
    assert sent == ["First", "One", "Third", "Three", "Fourth"]


def test_run_all_passes_a_leftover_fix_and_adds_no_copy(lab, server):
    ask, fix = "%%prompt --error --code", "half = 1 / 2"
    server.script = [f"The line\n```python\nhalf = 1 / 0\n```\ndivides by zero. Use:\n```python\n{fix}\n```"]
    expect(lab.execute("half = 1 / 0", wait=False)).to_contain_text("ZeroDivisionError")
    lab.page.evaluate("async () => { try { await window.running } catch {} }")
    lab.execute(ask)
    assert sources(lab) == ["half = 1 / 0", ask, fix]
    delete(lab, 2)
    lab.execute("print('The end')")
    for restart in False, False, True:
        if restart:
            lab.restart()
        lab.command("notebook:clear-all-cell-outputs")
        lab.run_all()
        expect(lab.output(4)).to_contain_text("The end")
        assert sources(lab) == [ask, fix, "print('The end')"] and len(server.requests) == 1
    delete(lab, 3)
    lab.run(2)
    assert sources(lab) == [ask, fix, "print('The end')"]
