import pytest
from support.batch_rows import right
from support.batches import BatchServer

from rig_nb.jobs import batch_life, batch_queue
from rig_nb_providers.transport import retries


@pytest.fixture
def provider(monkeypatch):
    """A loopback server that the names of OpenAI's, Anthropic's and Gemini's models lead to."""
    server = BatchServer(right)
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(batch_queue, "FIRST_POLL", 0.005)
    monkeypatch.setattr(batch_queue, "LAST_POLL", 0.02)
    monkeypatch.setattr(batch_life, "GRACE_SECONDS", 0.3)
    monkeypatch.setattr(batch_life, "models_used", {})
    monkeypatch.setattr(retries, "FIRST_DELAY", 0.0005)
    yield server
    server.close()
