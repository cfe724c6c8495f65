"""Every public function is written out: real keywords, a return type, and a docstring whose example runs."""

import copy
import doctest
import inspect
import re

import pandas as pd
import pytest
from docstring_parser import numpydoc

import rig_nb as rig
from rig_nb_providers.catalog import directory

PUBLIC = {
    **{name: getattr(rig, name) for name in rig.__all__ if name != "load_ipython_extension"},
    **{f"cache.{name}": getattr(rig.cache, name) for name in ("info", "clear", "export", "load")},
    **{f"Agent.{name}": value for name, value in vars(rig.Agent).items() if not name.startswith("_")},
}
FUNCTIONS = {name: value for name, value in PUBLIC.items() if inspect.isfunction(value)} | {
    "Agent": rig.Agent
}
BLOCKING = [name for name, function in FUNCTIONS.items() if not inspect.iscoroutinefunction(function)]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_signature_and_the_docstring_agree(name):
    signature, doc = inspect.signature(FUNCTIONS[name]), numpydoc.parse(inspect.getdoc(FUNCTIONS[name]))
    parameters = [p for p in signature.parameters.values() if p.name != "self"]
    assert [p.name for p in parameters if p.kind is p.VAR_KEYWORD or p.annotation is p.empty] == []
    described = {name.strip(" *\\") for entry in doc.params for name in entry.arg_name.split(",")}
    assert described == {p.name for p in parameters}
    returns = signature.return_annotation
    assert returns is not signature.empty and not re.match(r"Work\b|Any$", str(returns))
    assert doc.returns or returns in ("None", None), "It has no Returns section."


@pytest.mark.parametrize("name", BLOCKING)
def test_the_example_runs(name, server, monkeypatch, tmp_path):
    """`rig` and `pd` are given. Output is compared where the example shows some."""
    monkeypatch.chdir(tmp_path)
    for variable, value in {**server.anthropic_env, "RIG_NB_MODEL": "gpt-4o"}.items():
        monkeypatch.setenv(variable, value)
    text = inspect.getdoc(FUNCTIONS[name]).partition("\nExamples\n--------\n")[2]
    test = doctest.DocTestParser().get_doctest(text, {"rig": rig, "pd": pd}, name, None, 0)
    assert [example for example in test.examples if not example.options.get(doctest.SKIP)], (
        "It has no example."
    )
    report, flags = [], doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, _ = doctest.DocTestRunner(_WhereShown(), False, flags).run(test, out=report.append)
    assert not failed, "".join(report)


@pytest.fixture(autouse=True)
def same_providers_afterwards():
    before = copy.copy(directory.specs)
    yield
    for name in directory.specs:
        rig.logout(name)
    directory.specs.clear()
    directory.specs.update(before)


class _WhereShown(doctest.OutputChecker):
    def check_output(self, want, got, flags):
        return not want or super().check_output(want, got, flags)
