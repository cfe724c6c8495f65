import os
import signal

import pytest
from support.kernel import Kernel
from support.server import Server

from rig_nb.runtime import state
from rig_nb.runtime.cell_run import CellRun
from rig_nb_providers import registry

# A shell starts background jobs with interrupts ignored, and some tests need to interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--installs", action="store_true", help="build and install the package in clean environments"
    )


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """Each test has its own store and conversations, and none of the developer's keys or settings."""
    kept = ("RIG_NB_WIRE_CORPUS", "RIG_NB_MODELS")
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL", "_ACCESS_TOKEN")) or (
            name.startswith("RIG_NB_") and name not in kept
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("RIG_NB_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setattr(state, "current", state.State())
    yield
    registry.allow_providers(None)


@pytest.fixture
def next_cell(monkeypatch):
    """Call it to go on as if in a new run of a cell, where identical calls count from the first again."""
    return lambda: monkeypatch.setattr(state.current, "cell", CellRun())


@pytest.fixture
def server(monkeypatch):
    """A loopback server that OpenAI's model names lead to."""
    server = Server()
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    yield server
    server.close()


@pytest.fixture
def start_kernel(tmp_path, server):
    kernels = []

    def start(**env):
        kernels.append(Kernel(tmp_path, env))
        kernels[-1].run("%load_ext rig_nb\nimport rig_nb as rig")
        return kernels[-1]

    yield start
    for kernel in kernels:
        kernel.close()


@pytest.fixture
def kernel(start_kernel):
    return start_kernel()
