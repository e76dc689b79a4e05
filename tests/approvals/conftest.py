import pytest


@pytest.fixture(autouse=True)
def patient_client(monkeypatch):
    """On a loaded machine a worker may take more than five seconds over a decision, which would read as `Queued`."""
    monkeypatch.setattr("gatepost.core.sending.PATIENCE", 60)
