"""What Shift+Tab, `?` and Tab show is true."""

import ast
import inspect
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
from support.kernel import Kernel

import rig_nb as rig
from rig_nb.flags.table import FLAGS


def test_editors_see_the_names_that_are_there():
    stub = ast.parse(Path(rig.__file__).with_suffix(".pyi").read_text("utf-8"))
    seen = {
        alias.asname: getattr(import_module("." * line.level + line.module, "rig_nb"), alias.name, None)
        for line in stub.body
        if isinstance(line, ast.ImportFrom)
        for alias in line.names
    }
    assert seen | {"cache": rig.cache} == {name: getattr(rig, name) for name in rig.__all__}
    assert sorted(seen) == rig.__all__


def test_the_version_is_the_distributions():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    assert "version" in project.get("dynamic", ()) or project["version"] == rig.__version__


def test_loading_the_extension_imports_nothing_heavy():
    code = """
import sys, IPython
shell = IPython.InteractiveShell()
shell.run_line_magic("load_ext", "rig_nb")
print(*sys.modules)
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "rig_nb.magics" in loaded
    assert not loaded & {"aiohttp", "httpx", "ipywidgets", "numpy", "pandas", "pydantic", "rig_nb.agents"}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("help"))
    kernel.run("%load_ext rig_nb\nimport rig_nb as rig\nagent = rig.Agent(rig.FakeModel([]))")
    yield kernel
    kernel.close()


@pytest.mark.parametrize("magic", ["%%prompt", "%prompt", "%%extract"])
def test_a_question_mark_lists_a_magics_flags(kernel, magic):
    (page,) = kernel.run(f"{magic}?").reply["payload"]
    listed = [flag for flag in FLAGS if f"\n{flag.usage}\n" in page["data"]["text/plain"]]
    assert listed == [flag for flag in FLAGS if flag.magic in (None, "rows", magic.lstrip("%"))]


@pytest.mark.parametrize(
    "name",
    [
        *(
            f"rig.{a}{verb}"
            for verb in (
                "prompt",
                "compare",
                "extract",
                "generate",
                "evaluate",
                "embed",
                "read",
                "check",
                "batches",
                "themes",
            )
            for a in ("", "a")
        ),
        *(f"agent.{a}{verb}" for verb in ("prompt", "chat", "resume") for a in ("", "a")),
        *("agent.stream", "rig.Agent", "rig.model", "rig.configure", "rig.chat_panel", "rig.compare_panel"),
    ],
)
def test_keywords_complete_on_tab(kernel, name):
    function = eval(name, {"rig": rig, "agent": rig.Agent(rig.FakeModel([]))})
    keywords = {f"{name}({keyword}=" for keyword in inspect.signature(function).parameters}
    assert keywords - set(kernel.complete(f"{name}(")) == set()
