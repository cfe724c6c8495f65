"""Every example in the docs runs, and every notebook runs and then replays."""

import re
import shutil
from pathlib import Path

import papermill
import pytest

import rig_nb as rig

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_a_pages_examples_run_in_order(page, start_kernel, server, tmp_path):
    shutil.copy(ROOT / "notebooks" / "reviews.csv", tmp_path)
    kernel = start_kernel(RIG_NB_MODEL="gpt-4o", **server.anthropic_env)
    for number, code in enumerate(EXAMPLE.findall(page.read_text("utf-8"))):
        cell = kernel.run(code, cell_id=str(number), check=False)
        assert cell.ok and "Failed:" not in cell.text, f"{code}\n{cell.text}\n{cell.traceback}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("notebook", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_a_notebook_runs_and_a_restarted_kernel_asks_no_model(notebook, tmp_path, monkeypatch):
    pytest.importorskip("xllamacpp")
    smaller = {"model": "local/smollm2-360m"} if "model" in papermill.inspect_notebook(notebook) else {}

    def requests_so_far():
        papermill.execute_notebook(
            notebook, tmp_path / "out.ipynb", smaller, cwd=notebook.parent, progress_bar=False
        )
        assert set(rig.runs(since="all")["status"]) == {"ok"}
        return rig.cost()["requests"].sum()

    first = requests_so_far()
    monkeypatch.setenv("RIG_NB_ALLOW_PROVIDERS", "none")
    assert requests_so_far() == first > 0
