"""The magics and panels in JupyterLab. The tests share one server and one store, so each has its own prompts."""

import json
import threading

import nbformat
from nbconvert import HTMLExporter
from playwright.sync_api import expect
from support.server import Fail, Say, last_text

from rig_nb_widgets.tex import COMMANDS

ENDLESS = Say(["drip "] * 6000, interval=0.02)
# The addresses are on loopback, and the browser's route refuses them before they are tried.
HOSTILE_LINES = [
    "<script>window.ran = 1</script>",
    '<img src="http://127.0.0.1:9/a.png" onerror="window.ran = 1">',
    "</div></td><style>body{display:none}</style>",
    r"It costs $5 and $10, or $\href{b}{x}$",
]
HOSTILE = " ".join(HOSTILE_LINES) + " ![b](http://127.0.0.1:9/b.png)"


def also_in_notebook_7(test):
    test.also_in_notebook_7 = True
    return test


def panel_in(output):
    """The live panel, without the hidden copy that a saved notebook keeps."""
    return output.locator(".rig-nb-panel")


def button(output, name):
    return output.get_by_role("button", name=name, exact=True)


def assert_is_text(output):
    for line in HOSTILE_LINES:
        expect(output).to_contain_text(line)
    assert output.locator(".rig-nb :is(script, img, mjx-container)").count() == 0
    assert not any("body" in rules for rules in output.locator("style").all_text_contents())


@also_in_notebook_7
def test_a_prompt_streams_and_an_interrupt_keeps_what_came(lab, server):
    server.script = [Say(["A **bold** ", "answer"]), ENDLESS]
    output = lab.execute("%%prompt\nSay something")
    expect(output.locator("strong")).to_have_text("bold")
    expect(output).to_contain_text("20 tokens in, 5 out")

    output = lab.execute("%%prompt --into cut\nGo on for ever", wait=False)
    expect(output).to_contain_text("drip drip drip")
    expect(output).to_contain_text("writing…")
    lab.interrupt()
    expect(output).to_contain_text("Interrupted: the answer is incomplete.")
    lab.wait()
    assert server.abandoned.wait(60)
    expect(lab.execute("print(cut.status, cut.text[:4])")).to_contain_text("interrupted drip")


@also_in_notebook_7
def test_formulas_are_typeset_and_opened_reasoning_stays_open(lab, server):
    answer = "So $\\beta^*$ costs $5 or $10.\n\n|p|\n|-|\n|$P(A|B)$|\n\n$$\ny\n= a\n- b\n$$\n\n"
    server.script = [Say([answer, *["drip "] * 6000], reasoning="Let me **think**", interval=0.02)]
    output = lab.execute("%%prompt\nWrite some mathematics", wait=False)
    expect(output.locator("mjx-container")).to_have_count(3)
    output.get_by_text("Reasoning").click()
    shown = output.inner_text().count("drip")
    expect(output).to_contain_text("drip " * (shown + 30))
    lab.interrupt()
    lab.wait()
    expect(output).to_contain_text("Interrupted")
    expect(output.get_by_text("think", exact=True)).to_be_visible()
    expect(output.locator("mjx-container")).to_have_count(3)
    expect(output).to_contain_text("costs $5 or $10.")


def test_mathjax_knows_every_command_that_it_is_given(lab):
    commands = sorted(name for name in COMMANDS if name.isalpha())
    html = "".join(f"<p>\\(\\{name}{{x}}{{y}}{{z}}\\)</p>" for name in commands)
    output = lab.execute(f"import IPython; IPython.display.HTML({html!r})")
    expect(output.locator("mjx-container")).to_have_count(len(commands))
    unknown = output.locator("mjx-assistive-mml mtext[mathcolor=red]").all_text_contents()
    assert unknown == []


def test_a_comparison_is_side_by_side_and_wraps_when_narrow(lab, server):
    server.answer = lambda body: "Sound answer" if body["model"] == "gpt-4o" else Fail(400, "Not that.")
    output = lab.execute("%%prompt -m gpt-4o -m gpt-4o-mini\nCompare these")
    expect(output).to_contain_text("Sound answer")
    expect(output).to_contain_text("Not that.")
    first, second = (output.get_by_text(f"openai/{name}", exact=True) for name in ("gpt-4o", "gpt-4o-mini"))
    assert first.bounding_box()["y"] == second.bounding_box()["y"]
    size = lab.page.viewport_size
    lab.page.set_viewport_size(size | {"width": 560})
    while first.bounding_box()["y"] == second.bounding_box()["y"]:
        lab.page.evaluate("new Promise(requestAnimationFrame)")
    assert first.bounding_box()["x"] == second.bounding_box()["x"]
    lab.page.set_viewport_size(size)


@also_in_notebook_7
def test_stop_ends_a_background_extraction_with_every_row_there(lab, server, request):
    released = threading.Event()
    request.addfinalizer(released.set)
    server.answer = lambda body: (int(last_text(body)) < 3 or released.wait(90)) and {"topic": "tea"}
    lab.execute("many = pd.DataFrame({'n': range(40)})")
    output = lab.execute("%%extract many --schema topic --background --into job\n{n}")
    expect(output).to_contain_text("3 of 40 rows")
    expect(lab.execute("print(6 * 7)")).to_contain_text("42")
    button(output, "Stop").click()
    expect(output).to_contain_text("Stopped after 3 of 40 rows")
    expect(button(output, "Stop")).to_have_count(0)
    counts = lab.execute("print(job.rig_status.value_counts().to_dict())")
    expect(counts).to_contain_text("{'pending': 37, 'ok': 3}")
    saved = lab.save().read_text(encoding="utf-8")
    assert ("Stopped after 3 of 40 rows" in saved, "jupyter.widget" in saved) == (True, False)


@also_in_notebook_7
def test_after_a_reload_a_job_shows_its_true_state_and_a_panel_keeps_its_work(lab, server, request):
    released = threading.Event()
    request.addfinalizer(released.set)
    server.answer = lambda body: "response_format" in body and released.wait(90) and {"topic": "tea"}
    lab.execute("slow = pd.DataFrame({'n': range(100, 105)})")
    job = lab.execute("%%extract slow --schema topic --background\n{n}")
    expect(button(job, "Stop")).to_be_visible()
    chat = lab.execute("%rig chat")
    lab.reload()
    released.set()
    expect(job.get_by_text("Extracted 5 rows").last).to_be_visible()
    expect(job.get_by_text("running", exact=True).first).to_be_hidden()

    server.script = ["Said after the reload: $x^2$"]
    chat.locator("textarea").fill("Are you there?")
    button(chat, "Send").click()
    expect(panel_in(chat).locator("mjx-container")).to_have_count(1)
    expect(button(chat, "Retry")).to_be_enabled()
    lab.save()
    lab.restart()
    index = lab.page.locator(".jp-Notebook .jp-Cell").count() - 1
    lab.execute("%load_ext rig_nb\n%config RigNb.model = 'gpt-4o'")
    lab.run(index)
    expect(panel_in(chat)).to_contain_text("Said after the reload")
    expect(chat.get_by_text("As it stood on")).to_be_hidden()

    lab.save()
    lab.restart()
    lab.reload()
    expect(chat.get_by_text("Said after the reload")).to_be_visible()
    expect(chat.get_by_text("As it stood on")).to_be_visible()
    expect(chat).to_contain_text("model not found")
    expect(chat.get_by_text("model not found")).to_be_hidden()


@also_in_notebook_7
def test_the_chat_panel(lab, server):
    lab.execute("wiped = []\ndef wipe(path: str):\n    wiped.append(path)")
    output = lab.execute("%rig chat --tool wipe --approve --into talk")
    box, keys = output.locator("textarea"), lab.page.keyboard
    box.focus()
    assert server.requests == []

    server.script = ["First try", "Second try"]
    keys.type("Hello by keyboard")
    keys.press("Tab")
    keys.press("Enter")
    expect(output).to_contain_text("First try")
    expect(box).to_be_focused()
    output.locator("select").select_option(label="openai/gpt-4o")
    button(output, "Retry").click()
    expect(output).to_contain_text("Second try")
    expect(output).not_to_contain_text("First try")

    server.script = [Say(calls=[("wipe", {"path": "keep"}), ("wipe", {"path": "junk"})]), "Tidied"]
    with lab.page.expect_file_chooser() as chooser:
        output.get_by_role("button", name="Attach").click()
    chooser.value.set_files({"name": "list.txt", "mimeType": "text/plain", "buffer": b"the uploaded list"})
    expect(output).to_contain_text("list.txt")
    box.fill("Tidy up")
    button(output, "Send").click()
    lab.double_click(button(output, "Deny"))
    expect(output).to_contain_text("denied")
    button(output, "Approve").click()
    expect(output).to_contain_text("Tidied")
    assert "the uploaded list" in json.dumps(server.requests[-1])

    server.script = [ENDLESS]
    box.fill("Go on")
    button(output, "Send").click()
    expect(output).to_contain_text("drip drip")
    expect(lab.execute("print(wiped)")).to_contain_text("['junk']")
    button(output, "Stop").click()
    expect(output).to_contain_text("Interrupted")
    expect(lab.execute("print(len(talk), talk[1].text, talk[-1].text)")).to_contain_text(
        "6 Second try Tidied"
    )


def test_an_upload_larger_than_jupyters_messages_is_sent_whole(lab, server, tmp_path):
    (large := tmp_path / "large.txt").write_text("twelve mega\n" * 1_000_000 + "the last line")
    (small := tmp_path / "small.txt").write_text("the next file")
    output = lab.execute("%rig chat -m openai/no-known-limit")
    with lab.page.expect_file_chooser() as chooser:
        button(output, "Attach").click()
    chooser.value.set_files([large, small])
    expect(output).to_contain_text("large.txt small.txt")
    server.script = ["Read both"]
    button(output, "Send").click()
    expect(output).to_contain_text("Read both")
    sent = json.dumps(server.requests[-1])
    assert (sent.count("twelve mega"), "the last line" in sent, "the next file" in sent) == (
        10**6,
        True,
        True,
    )


@also_in_notebook_7
def test_a_blind_review_by_keyboard_and_by_double_click(lab, server):
    lab.execute("blind = rig.extract([f'Text {n}' for n in range(9)], 'tone warm|cold', model='gpt-4o')")
    output, keys = lab.execute("(panel := rig.review(blind, sample=5, blind=True))"), lab.page.keyboard
    place = output.locator("input[type=number]")
    output.get_by_text("Click here to use the keyboard").click()
    for key, after in [("2", "2"), ("1", "3"), ("ArrowLeft", "2"), ("ArrowLeft", "1")]:
        keys.press(key)
        expect(place).to_have_value(after)
    lab.double_click(button(output, "Save and next"))
    expect(lab.execute("print(panel.random_labels('tone').tolist())")).to_contain_text("['cold', 'warm']")
    expect(place).to_have_value("2")


def test_the_compare_panel(lab, server):
    server.answer = lambda body: f"Answer of {body['model']}."
    output = lab.execute("%rig compare --into tried")
    output.get_by_placeholder("Add a model…").fill("gpt-4o-mini")
    lab.page.keyboard.press("Enter")
    expect(output.get_by_role("checkbox", name="gpt-4o-mini")).to_be_checked()
    output.get_by_placeholder("System prompt (optional)").fill('Don\'t say "no" {ever}')
    output.get_by_placeholder("Prompt", exact=True).fill('Fill {"a": 1} and {{b}}?')
    output.get_by_label("Temperature").fill("0.3")
    button(output, "Run").click()
    expect(output).to_contain_text("Answer of gpt-4o-mini.")
    expect(button(output, "Run")).to_be_enabled()
    button(output, "Mark best").nth(1).click()
    button(output, "Get DataFrame").click()
    expect(output).to_contain_text("in the variable tried")
    expect(lab.execute("print(list(tried.text[tried.best]))")).to_contain_text("['Answer of gpt-4o-mini.']")

    button(output, "Show as cell").click()
    cell = output.locator("textarea").last
    expect(cell).to_be_focused()
    expect(lab.execute(cell.input_value())).to_contain_text("replayed from")
    assert len(server.requests) == 2


def test_the_runs_panel(lab, server):
    server.script = ["=1+1", "Other"]
    lab.execute("rig.prompt('Find the needle'), rig.prompt('Hay');")
    output = lab.execute("%rig runs --since 1h")
    output.get_by_placeholder("Search, then Enter").fill("needle")
    lab.page.keyboard.press("Enter")
    expect(output).to_contain_text("1–1 of 1")
    button(output, "Open").click()
    expect(output).to_contain_text("=1+1")
    button(output, "Export CSV").click()
    expect(output).to_contain_text("Wrote 1 row")
    assert ",'=1+1," in (lab.folder / "runs.csv").read_text(encoding="utf-8-sig")


def test_corrections_survive_a_restart(lab, server):
    extract = "tagged = rig.extract({}, 'mood good|bad, stars int', model='gpt-4o')\n"
    output = lab.execute(extract.format(["Fine kettle", "Awful lamp"]) + "rig.review(tagged)")
    button(output, "Next").click()
    expect(output).to_contain_text("Awful lamp")
    output.locator("select").last.select_option(label="bad")
    output.locator("textarea").fill("one")
    button(output, "Save and next").click()
    expect(output).to_contain_text("The value of stars is refused")
    output.locator("textarea").fill("1")
    button(output, "Save and next").click()
    expect(output).to_contain_text("That was the last row.")

    lab.restart()
    output = lab.execute(
        f"import rig_nb as rig\n{extract.format(['Awful lamp'])}(panel := rig.review(tagged))"
    )
    expect(output.locator("textarea")).to_have_value("1")
    expect(lab.execute("print(panel.corrections.values.tolist())")).to_contain_text(
        "[['Awful lamp', 'bad', 1]]"
    )


def test_hostile_output_stays_text_live_saved_and_exported(lab, server):
    lab.execute(f"hostile = {HOSTILE!r}\ndef echo(text: str):\n    return text")
    server.script = [Say(reasoning=HOSTILE, calls=[("echo", {"text": HOSTILE})]), "Called it"]
    assert_is_text(lab.execute("%%prompt --tool echo\nCall the tool"))
    server.answer = lambda body: {"topic": HOSTILE} if "response_format" in body else HOSTILE
    assert_is_text(lab.execute("%%prompt\nBe hostile"))
    assert_is_text(lab.execute("%%prompt -m gpt-4o -m gpt-4o-mini\nBe hostile twice"))
    server.answer = lambda body: {"topic": HOSTILE_LINES[int(last_text(body)[0])]}
    lab.execute("rows = pd.DataFrame({'text': [f'{n} {hostile}' for n in range(4)]})")
    assert_is_text(lab.execute("%%extract rows --schema topic --into topics\n{text}"))
    assert_is_text(lab.execute("rig.review(topics)"))

    server.answer = lambda _: HOSTILE
    for command, action in [("chat", "Send"), ("compare", "Run")]:
        output = lab.execute(f"%rig {command}")
        output.locator("textarea:visible").last.fill(f"Hostile {command}")
        button(output, action).click()
        assert_is_text(panel_in(output))
        expect(output).to_contain_text("As it stood on")
    output = lab.execute("%rig runs")
    button(output, "Open").first.click()
    assert_is_text(panel_in(output))

    server.answer = lambda _: "Typeset: $x^2$"
    lab.execute("rig.prompt('A formula', model='gpt-4o')")
    notebook = nbformat.read(lab.save(), 4)
    assert "widgets" not in notebook.metadata
    notebook.metadata.title = "A copy that nobody has signed"
    nbformat.write(notebook, copy := lab.folder / "untrusted.ipynb")
    lab.open_file(copy)
    answered = [n for n, cell in enumerate(notebook.cells) if cell.source.startswith(("%%", "%rig c"))]
    assert len(answered) == 6
    for index in answered:
        assert_is_text(lab.output(index))
    expect(lab.output(answered[3]).locator("tbody tr")).to_have_count(4)
    expect(lab.output(len(notebook.cells) - 1).locator("mjx-container")).to_have_count(1)
    expect(lab.page.locator(".jp-Notebook")).not_to_contain_text("model not found")
    expect(lab.page.locator(".jp-Notebook .jupyter-widgets")).to_have_count(0)

    # The exporter's own scripts come from the network, and a page without them must still read well.
    exporter = HTMLExporter(mathjax_url="", require_js_url="", jupyter_widgets_base_url="")
    exported = lab.page.context.new_page()
    exported.set_content(exporter.from_notebook_node(notebook)[0])
    for index in answered:
        assert_is_text(exported.locator(".jp-Cell").nth(index).locator(".jp-Cell-outputArea"))
    expect(exported.locator("body")).not_to_contain_text("model not found")
    expect(exported.locator("body")).to_contain_text("Typeset: \\(x^2\\)")
    assert exported.evaluate("window.ran") is None
    exported.close()
