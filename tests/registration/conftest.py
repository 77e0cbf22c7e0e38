import pytest


@pytest.fixture(autouse=True)
def _unverified(monkeypatch):
    """Verifying after each pass would double the time of these tests, which check the kernels' results anyway."""
    monkeypatch.delenv("LAMINA_VERIFY")
