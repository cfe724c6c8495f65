import threading
import time

import pytest
from support.server import Fail, by_default, last_text


@pytest.fixture
def kernel(kernel):
    kernel.run(
        "import pandas as pd\ndf = pd.DataFrame({'text': [f'row {n}' for n in range(40)], 'note': 'private'})"
    )
    return kernel


def test_a_frame_comes_back_typed_and_is_shown_once(kernel, server):
    kernel.run(
        "labels = ['a b', 'c,d']\nshots = pd.DataFrame({'text': ['x'], 'topic': ['c,d'], 'stars': [1]})"
    )
    cell = kernel.run(
        '%%extract df --schema "topic {labels}, stars int" --examples shots --sample 5\nReview: {text}'
    )
    assert "Extracted 5 rows" in cell.text and cell.html.count("<table") == 1
    assert kernel.value("_.dtypes.astype(str).tolist()[2:4]") == ["category", "Int64"]
    assert len(server.requests) == 5 and "private" not in str(server.requests)


@pytest.mark.parametrize(
    "flags",
    [
        "df --schema a  # one field\n  --sample 2\n-o out",
        "df --schema \\\n  a --sample 2 \\\n  --into out",
    ],
)
def test_flags_go_on_over_the_next_lines(kernel, server, flags):
    kernel.run(f"%%extract {flags}\n- {{text}}")
    assert sorted(server.texts) == sorted(f"- {text}" for text in kernel.value("out['text'].tolist()"))
    assert len(server.texts) == 2


def test_a_wide_frame_does_not_hide_the_new_columns(kernel):
    kernel.run("wide = df.assign(**{f'extra{n}': n for n in range(40)})")
    cell = kernel.run("%%extract wide --schema mood --into out\n{text}")
    assert "mood" in cell.text and "row 0" in cell.text and "extra" not in cell.text
    assert "45 columns" in cell.text and kernel.value("out.shape") == (40, 45)


def test_an_evaluations_progress_goes_when_it_is_done(kernel, server):
    server.answer = lambda body: time.sleep(0.5) or by_default(body)
    cell = kernel.run("rig.evaluate(df, 'a', '{text}', models=['gpt-4o', 'gpt-4o-mini'])")
    assert "Comparison on 40 rows" in cell.text and "Extracted" not in cell.text


def test_without_a_frame_the_body_is_the_text(kernel, server):
    kernel.run('who = "Ada"')
    kernel.run('%%extract --schema "name, age int" --into person\n{who} is 36.')
    assert kernel.value("person") == {"name": "text", "age": 3} and server.texts == ["Ada is 36."]


def test_the_summary_cannot_be_mistaken_for_success(kernel, server):
    server.answer = lambda body: (
        Fail(400, "Bad row") if last_text(body)[-2:] in (" 1", " 2", " 3") else by_default(body)
    )
    cell = kernel.run("%%extract df --schema a\n{text}")
    assert "3 of 40 rows failed" in cell.text and "3 rows: bad_request" in cell.text
    assert "3 of 40 rows failed" in kernel.run("out = rig.extract(df, 'a', '{text}')").text


def test_slips_send_nothing(kernel, server):
    for code, advice in [
        ("%%extract df\n{text}", "--schema"),
        ("%%extract dff --schema a\n{text}", "Did you mean df?"),
        ("%%extract df --schema a\n{txet}", "text"),
        ("%%extract --schema a\n{text}", "%%extract df --schema"),
        ("%%extract df --schema a\n--sampel 2\n{text}", "Did you mean --sample?"),
        ("%%extract df --schema a\nNo column", "text, note"),
        ("%%extract df --schema a, b int\n{text}", "quotes"),
        ("%%extract df --schema a --sample 3 --into df\n{text}", "another name"),
        ("%%extract df --schema a --examples df\n{text}", "examples"),
    ]:
        cell = kernel.run(code, check=False)
        assert not cell.ok and advice in cell.traceback and len(cell.traceback.splitlines()) <= 2, code
    assert "40 requests" in kernel.run("%%extract df --schema a --dry-run --into out\n{text}").text
    assert not server.requests and kernel.value("'out' in globals()") is False


def held_after(count, server):
    release = threading.Event()
    server.answer = lambda body: (int(last_text(body)[4:]) < count or release.wait(60)) and by_default(body)
    return release


@pytest.mark.parametrize(("flag", "name"), [("--into out", "out"), ("", "_")])
def test_an_interrupt_binds_what_there_is_and_a_second_run_sends_the_rest(kernel, server, flag, name):
    release, code = held_after(10, server), f"%%extract df --schema a --concurrency 2 {flag}\n{{text}}"
    cell = kernel.run(code, interrupt_when=lambda cell: "10 ok" in cell.text and len(server.requests) == 12)
    assert not cell.ok and "Stopped after 10 of 40 rows" in cell.text
    assert kernel.value(f"{name}['rig_status'].tolist()") == ["ok"] * 10 + ["pending"] * 30
    release.set()
    for sent in (28, 0):  # the two answers that were on their way are kept
        server.requests = []
        assert "Extracted 40 rows" in kernel.run(code).text and len(server.requests) == sent


def test_a_stopped_job_fails_the_cell_and_binds_its_frame(kernel, server):
    server.answer = lambda _: Fail(401, "Wrong key")
    cell = kernel.run("%%extract df --schema a --into out\n{text}", check=False)
    assert not cell.ok and "Wrong key" in cell.traceback and kernel.value("len(out)") == 40


def test_a_background_job_frees_the_kernel_and_binds_when_done(kernel, server):
    release = held_after(10, server)
    cell = kernel.run("%%extract df --schema a --background --into out\n{text}")
    kernel.run("df.loc[39, 'text'] = 'changed meanwhile'")
    assert kernel.value("out.done") is False
    release.set()
    while not kernel.value("isinstance(out, pd.DataFrame)"):
        time.sleep(0.05)
    assert (
        kernel.value("out['rig_status'].tolist()") == ["ok"] * 40
        and kernel.value("out['text'][39]") == "row 39"
    )
    assert "Extracted 40 rows" in cell.text
    assert not any("widget" in kind for output in cell.outputs for kind in output)


def test_a_path_in_place_of_a_frame_is_told_how_to_read_it(kernel, tmp_path):
    (tmp_path / "rows.csv").write_text("text\na\n")
    for path in ("rows.csv", "invoices/*.pdf"):
        assert "rig.read" in kernel.run(f"%%extract {path} --schema item\n{{text}}", check=False).traceback
