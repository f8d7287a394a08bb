import pytest


@pytest.fixture(autouse=True, scope="session")
def no_user_cache(tmp_path_factory):
    """Prices that `catalog refresh` left on this machine must not reach a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
