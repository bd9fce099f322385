import pytest

from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.support.receiver import Receiver


@pytest.fixture
def receivers(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    started = []

    def start():
        started.append(Receiver(tmp_path / f"url-{len(started)}"))
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def chat(receivers):
    return receivers()
