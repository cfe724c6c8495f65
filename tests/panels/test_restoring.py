"""A panel's cell brings its work back, in a new kernel too."""

import uuid

from support.kernel import Kernel
from support.panels import until
from support.server import Fail

CHAT, COMPARE, OTHER = (str(uuid.UUID(int=number)) for number in range(3))
OPEN_CHAT, OPEN_COMPARE = "c = %rig chat -m gpt-4o", "p = %rig compare -m gpt-4o -m gpt-4o-mini"


def test_panels_come_back_in_a_new_kernel(kernel, server, tmp_path):
    def send(kernel, text):
        kernel.run(f"c._input.value = {text!r}; c._send.click()")
        until(lambda: kernel.value("not c._send.disabled"))

    server.script = ["Hello there", Fail(400, "Not that.")]
    kernel.run(OPEN_CHAT, cell_id=CHAT)
    send(kernel, "Hi")
    send(kernel, "Unanswered")
    kernel.run(OPEN_CHAT, cell_id=CHAT)
    assert kernel.value("(len(chat), c.messages is chat, 'chat_2' in dir())") == (2, True, False)
    kernel.run(OPEN_COMPARE, cell_id=COMPARE)
    kernel.run("p._prompt.value = 'Why?'; p._run.click()")
    until(lambda: kernel.value("not p._run.disabled"))
    kernel.run("p._mark(1)")
    frame = "p.to_frame().to_csv(), list(map(str, p.to_frame().dtypes))"
    before, sent = kernel.value(f"({frame})"), len(server.requests)
    kernel.run("from rig_nb.store.database import database; database().flush()")

    new = Kernel(tmp_path)
    try:
        new.run("%load_ext rig_nb")
        assert (
            "Hello there" not in new.run("other = %rig chat -m gpt-4o --into elsewhere", cell_id=OTHER).html
        )
        cell = new.run(OPEN_CHAT, cell_id=CHAT)
        first = cell.outputs[0]["text/html"]
        assert all(text in first for text in ("Hello there", "20 tokens in", "Unanswered", "As it stood on"))
        assert "You said: Why?" in new.run(OPEN_COMPARE, cell_id=COMPARE).html
        assert new.value(f"({frame})") == before
        assert (new.value("(p.best, p.settings.prompt)"), len(server.requests)) == ((1, "Why?"), sent)

        new.run("c._retry.click()")
        until(lambda: new.value("not c._send.disabled"))
        assert new.value("[m.text for m in chat]") == [
            "Hi",
            "Hello there",
            "Unanswered",
            "You said: Unanswered",
        ]
        new.run("del chat[2:]")
        assert "Unanswered" not in new.run(OPEN_CHAT, cell_id=CHAT).html
        new.run("c._clear()")
        assert "Hello there" not in new.run(OPEN_CHAT, cell_id=CHAT).html
    finally:
        new.close()
