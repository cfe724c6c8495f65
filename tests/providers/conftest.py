import asyncio
import os
import re

import pytest

from rig_nb.runtime import loops
from rig_nb_providers import registry
from rig_nb_providers.auth import api_keys
from rig_nb_providers.catalog import directory

AMBIENT = re.compile(
    r"_API_KEY$|_TOKEN$|_BASE_URL$|_PROXY$|_CA_BUNDLE$|^(AWS|AZURE|GOOGLE|OLLAMA|SSL_CERT|CLOUDSDK)_",
    re.IGNORECASE,
)


@pytest.fixture(autouse=True)
def blank_slate(monkeypatch, tmp_path):
    """No keys, proxies or cloud files of the machine's own, and no way to a metadata server."""
    for name in filter(AMBIENT.search, list(os.environ)):
        monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "APPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    before = dict(directory.specs)
    yield
    directory.specs.clear()
    directory.specs.update(before)
    directory.remembered.clear()
    api_keys.logins.clear()
    registry.allow_providers(None)


def pytest_asyncio_loop_factories(config, item):
    """The core runs on its caller's loop, and every other call on the background one, which is of another kind."""
    factories = {"asyncio": asyncio.new_event_loop}
    return (
        factories | {"background": loops.quickest_loop} if item.path.name == "test_network.py" else factories
    )
