import pytest

from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.interruptions.support import World
from tests.support.reacting import reacting  # noqa: F401


@pytest.fixture
def world(cluster, ec2, rig):
    return World(cluster, ec2, rig)


@pytest.fixture
def node(world):
    node = world.add()
    node.add_pod("web")
    return node
