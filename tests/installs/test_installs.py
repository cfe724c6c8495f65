"""The main job outside the checkout, from each kind of install. `python run.py installs` runs these."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from support.kernel import Kernel

ROOT = Path(__file__).parents[2]
PYTHON = "Scripts/python.exe" if os.name == "nt" else "bin/python"

pytestmark = pytest.mark.timeout(1800)


def uv(*arguments):
    subprocess.run(["uv", "--quiet", *map(str, arguments)], check=True, cwd=ROOT)


@pytest.fixture(scope="module")
def dist(request, tmp_path_factory):
    if not request.config.getoption("--installs"):
        pytest.skip("these need the package index; pass --installs")
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", folder)
    return folder


def interpreter(version):
    """That Python if the machine has it, also under pyenv."""
    under_pyenv = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    return (
        next(iter(under_pyenv), None)
        or shutil.which(f"python{version}")
        or pytest.skip(f"no Python {version}")
    )


def environment(folder, version, *requirements):
    uv("venv", "--python", interpreter(version), folder / "env")
    uv("pip", "install", "--python", folder / "env", *requirements)
    return folder / "env" / PYTHON


@pytest.mark.parametrize(("source", "version"), [("wheel", "3.15"), ("sdist", "3.14"), ("git", "3.15")])
def test_the_main_job_runs_with_no_extras(dist, tmp_path, server, source, version):
    package = {
        "wheel": next(dist.glob("*.whl")),
        "sdist": next(dist.glob("*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}",
    }
    kernel = Kernel(tmp_path, python=environment(tmp_path, version, package[source], "ipykernel"))
    try:
        kernel.run("%load_ext rig_nb\nimport rig_nb as rig\ntexts = ['a', 'b']")
        assert str(tmp_path) in kernel.value("rig.__file__")
        assert "You said: Hi" in kernel.run("%%prompt -m gpt-4o -m gpt-4o-mini\nHi").text
        assert "Extracted 2 rows" in kernel.run('%%extract texts --schema "n int, day date"\n{text}').text
        for model, extra in [("local", "[local]"), ("vertexai", "[vertex]")]:
            kernel.run("%env GOOGLE_CLOUD_PROJECT=project")
            assert extra in kernel.run(f"%prompt -m {model} Hi", check=False).traceback
        for code, extra in [
            ("rig.embed(texts, model='local')", "[embed]"),
            ("rig.prompt('Hi', tools=[rig.mcp('some-server')])", "[mcp]"),
            ("import pandas; rig.prompt('Hi', data={'rows': pandas.DataFrame({'n': [1]})})", "[data]"),
        ]:
            assert extra in kernel.run(code, check=False).traceback
    finally:
        kernel.close()


def test_local_embeddings_run_on_the_newest_versions(dist, tmp_path):
    """The other tests have an older tokenizers than users get, since a vendor's SDK holds it back."""
    python = environment(tmp_path, "3.14", f"{next(dist.glob('*.whl'))}[embed]")
    code = """
import rig_nb as rig
cat, kitten, tax = rig.embed(["a cat", "a kitten", "income tax"], model="local")
assert cat @ kitten > cat @ tax
first, second = rig.embed(["word " * 600 + end * 100 for end in ("cat ", "tax ")], model="local")
assert first @ cat > second @ cat
"""
    assert subprocess.run([python, "-c", code], cwd=tmp_path, check=False).returncode == 0


def test_the_lowest_declared_versions_pass_the_tests(dist, tmp_path):
    """With every extra, and so on Python 3.14, as ONNX Runtime has no build for a later one."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    optional = [each for extra in project["optional-dependencies"].values() for each in extra]
    declared = project["dependencies"] + [each for each in optional if not each.startswith(project["name"])]
    tools = [
        "ipykernel",
        "matplotlib",
        "polars",
        "pytest-asyncio",
        "pytest-timeout",
        "hypothesis",
        "trustme",
    ]
    python = environment(tmp_path, "3.14", next(dist.glob("*.whl")), *declared, "--resolution=lowest-direct")
    uv("pip", "install", "--python", python, *tools)
    # The tests below reach the other extras.
    modules = "botocore.auth, botocore.session, gguf, google.auth.transport.requests, xllamacpp"
    subprocess.run([python, "-c", f"import {modules}"], cwd=tmp_path, check=True)
    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    areas = ["core", "agents", "store", "extraction", "evaluation", "inputs", "notebook", "panels", "widgets"]
    command = [
        python,
        "-m",
        "pytest",
        "-q",
        *(f"tests/{area}" for area in areas),
        "tests/distill",
        "tests/local/test_embedding.py",
        "tests/providers/test_network.py",
    ]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 0
