import pytest

from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.groups.support import TAGS
from tests.retirement.conftest import pool_of, stepped  # noqa: F401


@pytest.fixture
def add_group(ec2, cluster):
    """A full group of the cluster. Unless `nodes` is False, each member has a Ready Node."""

    def add_group(size=1, name="workers", *, tags=TAGS, nodes=True, labels=None, **settings):
        group = ec2.autoscaling.create_group(name, size, tags=tags, **settings)
        for member in group.members if nodes else ():
            cluster.add_node(member.name, ec2.provider_id(member.instance), labels=labels or {})
        return group

    return add_group
