import pytest

from tests.signing.parts import Keyring, Liar


@pytest.fixture
def keys(tmp_path, monkeypatch):
    """Workers that start from now on trust these. The stage's own client has no key."""
    keys = Keyring(tmp_path)
    monkeypatch.setenv("GATEPOST_TRUSTED_KEYS", str(keys.trusted))
    return keys


@pytest.fixture
def liar(monkeypatch):
    return Liar(monkeypatch)


@pytest.fixture
def paid():
    return []
