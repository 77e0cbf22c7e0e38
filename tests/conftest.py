import pytest


@pytest.fixture(autouse=True, scope="session")
def _compiler_settings(tmp_path_factory):
    """Keeps tests out of the user's cache, and has every compile verify its module after each pass."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAMINA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("LAMINA_VERIFY", "1")
        yield
