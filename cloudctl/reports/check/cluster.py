"""Checks of the cluster's RBAC, and of the state's ConfigMaps."""

from collections.abc import Iterator

from cloudctl.config.schema import Config
from cloudctl.kube.access import is_allowed
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import ConfigError, Denied
from cloudctl.model.finding import Finding, failed, passed
from cloudctl.reports.needs import api_access
from cloudctl.state.documents import PARTS, Installation
from cloudctl.state.location import installation_of
from cloudctl.state.rights import refused_writes


def check_access(
    transport: Transport, config: Config, service_account: tuple[str, str] | None
) -> Iterator[Finding]:
    try:
        where = (
            Installation(config.leader_election.namespace or service_account[0], config.name)
            if service_account
            else installation_of(config, transport.cluster)
        )
    except ConfigError as error:
        yield failed("leaderElection.namespace", str(error), "")
        return
    who = f"ServiceAccount {'/'.join(service_account)}" if service_account else "this identity"
    needed = api_access(config, where.namespace)
    try:
        denied = [access for access in needed if not is_allowed(transport, access, service_account)]
    except Denied as error:
        yield failed("RBAC", str(error), "Run the check as someone who may create SubjectAccessReviews.")
        return
    for access in denied:
        role = f"a Role in {access.namespace}" if access.namespace else "a ClusterRole"
        fix = f"Grant it with {role}, or upgrade the Helm release with this config, which does so."
        yield failed(f"RBAC {access}", f"denied to {who}", fix)
    if not denied:
        yield passed("RBAC", f"{who} has all {len(needed)} permissions")
    yield from (failed("stored state", each, "") for each in refused_writes(transport, where, PARTS))
