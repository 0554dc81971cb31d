import pytest

from tests.page.simulation import Browser, Server


@pytest.fixture(scope="session")
def built_server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", str(tmp_path_factory.mktemp("cache")))
        return Server()


@pytest.fixture
def simulated(built_server, tmp_path, monkeypatch):
    """The server, with an empty cache."""
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "cache"))
    built_server.restart()
    return built_server


@pytest.fixture
def ann(simulated):
    """A visitor who sees the Flow tab's first result."""
    visitor = Browser(simulated)
    visitor.wait()
    return visitor
