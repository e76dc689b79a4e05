import pytest

from tests.agent.scripted import Scripted

KEY = "sk-test-4f9c2a7d1b04e6b8"


@pytest.fixture
def model(monkeypatch, tmp_path, no_outside_settings):
    """The scripted server, set as the model."""
    server = Scripted()
    monkeypatch.setenv("GATEPOST_MODEL", "scripted")
    monkeypatch.setenv("GATEPOST_MODEL_URL", server.url)
    monkeypatch.setenv("GATEPOST_MODEL_KEY", KEY)
    monkeypatch.setenv("GATEPOST_LEDGER", str(tmp_path / "ledger.db"))
    yield server
    server.shutdown()
    server.server_close()
