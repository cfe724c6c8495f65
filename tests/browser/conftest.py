import pytest
from playwright.sync_api import expect
from support.lab import CHROMIUM, TIMEOUT, start_lab
from support.server import Server, by_default


def pytest_generate_tests(metafunc):
    both = getattr(metafunc.function, "also_in_notebook_7", False)
    metafunc.parametrize("shared_lab", ["jupyterlab", "notebook"][: 2 if both else 1], indirect=True)


@pytest.fixture(scope="module")
def shared_server():
    server = Server()
    yield server
    server.close()


@pytest.fixture(scope="module")
def shared_lab(request, tmp_path_factory, shared_server):
    if CHROMIUM is None:
        pytest.skip("These tests need chromium, chromium-browser or google-chrome on PATH.")
    expect.set_options(timeout=TIMEOUT * 1000)
    root = tmp_path_factory.mktemp("lab")
    with start_lab(
        root, env=shared_server.env | {"RIG_NB_HOME": str(root / "store")}, front_end=request.param
    ) as lab:
        lab.open([])
        yield lab


@pytest.fixture
def server(shared_server):
    shared_server.requests, shared_server.script, shared_server.answer = [], [], by_default
    shared_server.abandoned.clear()
    return shared_server


@pytest.fixture
def lab(shared_lab, server):
    """An empty notebook whose kernel has the extension. Whatever a test shows must fetch and run nothing."""
    shared_lab.clear()
    shared_lab.execute("%load_ext rig_nb\n%config RigNb.model = 'gpt-4o'\nimport pandas as pd, rig_nb as rig")
    yield shared_lab
    assert shared_lab.outside_requests == []
    assert shared_lab.page.evaluate("window.ran") is None
