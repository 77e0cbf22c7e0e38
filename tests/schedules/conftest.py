import pytest


@pytest.fixture(autouse=True)
def _without_verifying(request, monkeypatch):
    """Verifying after each pass takes longer than the passes, so here only the random schedules have it."""
    if request.path.stem != "test_random_schedules":
        monkeypatch.delenv("LAMINA_VERIFY")
