from functools import partial

import pytest

from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.support.reacting import stepped  # noqa: F401
from tests.unregistered.support import WatchedPool


@pytest.fixture
def pool_of(stepped, rig):  # noqa: F811
    return partial(WatchedPool, stepped, rig)


@pytest.fixture
def pool(pool_of):
    return pool_of(1)
