"""The permissions that a config needs. `iam-policy` grants them and `check` tests them. Pure."""

from cloudctl.config.schema import Config
from cloudctl.controllers.registry import enabled_controllers
from cloudctl.model.permissions import Access, Iam
from cloudctl.state.documents import Installation
from cloudctl.state.rights import state_access


def iam_needs(config: Config, previous: Config | None = None) -> Iam:
    needs = [spec.iam(config, previous) for spec in enabled_controllers(config)]
    if config.cluster_name_from_instance and not config.cluster_name:
        needs.insert(0, Iam(reads=["DescribeInstances"]))
    reads = dict.fromkeys(action for each in needs for action in each.reads)
    # Controllers share some, and a policy cannot have two statements with one Sid.
    writes = {id(write): write for each in needs for write in each.writes}
    grants = {id(grant): grant for each in needs for grant in each.grants}
    return Iam(list(reads), list(writes.values()), list(grants.values()))


def api_access(config: Config, lease_namespace: str) -> list[Access]:
    needed = [
        Access("list", "nodes"),
        Access("watch", "nodes"),
        Access("create", "events", namespace="default"),
    ]
    for spec in enabled_controllers(config):
        values = spec.settings(config).model_dump(by_alias=True)
        needed += spec.rbac
        needed += (access for key, rights in spec.rbac_if_set.items() if values[key] for access in rights)
    if config.leader_election.enabled:
        lease = Access("get", "leases", "coordination.k8s.io", lease_namespace, config.name)
        needed += lease, lease._replace(verb="update"), lease._replace(verb="create", name="")
    needed += state_access(Installation(lease_namespace, config.name))
    return list(dict.fromkeys(needed))
