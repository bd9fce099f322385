from functools import partial

import pytest

from tests.retirement.fleet import Fleet, config
from tests.retirement.pool import RolledPool
from tests.support.reacting import stepped  # noqa: F401


@pytest.fixture
def fleet(cluster, ec2):
    return Fleet(cluster, ec2)


@pytest.fixture
def lead(rig):
    """`lead(**retirement)` starts a leader, which takes its first pass. `after` is the one it succeeds."""
    return lambda after=None, **retirement: rig(config(**retirement), clock=after and after.clock).settle()


@pytest.fixture
def begin(rig):
    """As `lead`, but it stops after the cordon. Left to itself, it would terminate an empty Node at once."""

    def begin(**retirement):
        leader = rig(config(**retirement))
        leader.work()
        return leader

    return begin


@pytest.fixture
def pool_of(stepped, rig):  # noqa: F811
    """`pool_of(size, **settings)` is a group whose new Nodes take `BOOT` seconds to join."""
    return partial(RolledPool, stepped, rig)


@pytest.fixture
def pool(pool_of):
    return pool_of(3)
