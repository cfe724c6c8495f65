"""Set up what a job needs, then do it. Any Python 3.8+ can run this. It uses the Python that
.python-version names, which uv fetches if it is missing. Nothing else is installed outside this folder.

python run.py lab          open the quickstart in JupyterLab
python run.py quickstart   run the quickstart with no front end, and exit
python run.py test         run the tests (further arguments go to pytest)
python run.py lint         run ruff, mypy and import-linter
python run.py installs     try the wheel, the sdist, a git URL and the lowest declared versions
python run.py bench        time rig-nb beside its peers (see benchmarks/run.py --help)
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = "Scripts" if os.name == "nt" else "bin"
QUICKSTART = "notebooks/quickstart.ipynb"
ALL_EXTRAS = ".[local,embed,distill,documents,frames,data,mcp,bedrock,vertex,dask]"
HEADLESS = ["nbconvert", "--execute", "--to", "html", "--output-dir", "dist", QUICKSTART]

# For each job: its environment, what to install there, and the arguments of each run of Python.
JOBS = {
    "lab": (".venv", [".[local]", "--group", "lab"], [["-m", "jupyterlab", QUICKSTART]]),
    "quickstart": (".venv", [".[local]", "--group", "lab"], [["-m", *HEADLESS]]),
    "test": (".venv", [ALL_EXTRAS, "--group", "test"], [["-m", "pytest"]]),
    "lint": (
        ".venv",
        [ALL_EXTRAS, "--group", "test", "--group", "lint"],
        [
            ["-m", "ruff", "check", "."],
            ["-m", "ruff", "format", "--check", "."],
            ["-m", "mypy"],
            ["-c", "from importlinter.cli import lint_imports_command as lint; lint()"],
        ],
    ),
    "installs": (
        ".venv",
        [ALL_EXTRAS, "--group", "test"],
        [["-m", "pytest", "tests/installs", "--installs"]],
    ),
    "bench": (".tools/bench", [".[local,distill,documents]", "--group", "bench"], [["benchmarks/run.py"]]),
}


def call(*command: object, **options: object) -> None:
    status = subprocess.call([str(word) for word in command], cwd=ROOT, **options)
    if status:
        sys.exit(status)


def find_uv() -> str:
    folder = ROOT / ".tools" / "uv"
    path = os.pathsep.join([os.environ.get("PATH", ""), str(folder / "bin"), str(folder / BIN)])
    if not shutil.which("uv", path=path):
        print("Installing uv into .tools", flush=True)
        if find_spec("pip"):
            call(sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, "uv")
        else:
            call(sys.executable, "-m", "venv", folder)
            call(folder / BIN / "python", "-m", "pip", "install", "--quiet", "uv")
    return shutil.which("uv", path=path) or sys.exit(
        "uv could not be installed. See https://docs.astral.sh/uv/"
    )


def main(job: str = "", *arguments: str) -> None:
    if job not in JOBS:
        sys.exit(__doc__)
    name, requirements, steps = JOBS[job]
    uv, environment = find_uv(), ROOT / name
    version = (ROOT / ".python-version").read_text().strip()
    settings = environment / "pyvenv.cfg"
    if not (settings.exists() and f"version_info = {version}" in settings.read_text()):
        call(uv, "venv", "--quiet", "--seed", "--clear", "--python", version, environment)
    print(f"Installing into {name}", flush=True)
    call(uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", environment, "-e", *requirements)
    path = os.pathsep.join([str(environment / BIN), os.environ.get("PATH", ""), str(Path(uv).parent)])
    for step in steps:
        call(environment / BIN / "python", *step, *arguments, env={**os.environ, "PATH": path})


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
