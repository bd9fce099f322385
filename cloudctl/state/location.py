"""Where a daemon keeps its Lease and its state."""

from cloudctl.config.schema import Config
from cloudctl.kube.credentials import ClusterRef, home_namespace
from cloudctl.model.errors import ConfigError
from cloudctl.state.documents import Installation


def installation_of(config: Config, cluster: ClusterRef) -> Installation:
    """A kubeconfig may name a cluster that lacks the pod's namespace, as with a hosted control plane.

    Pods that chose differently would both lead, and a wrong guess would miss a pause. So the user must say.
    """
    settings, home = config.leader_election, home_namespace()
    if settings.enabled and not (settings.namespace or cluster.uses_service_account or home == "kube-system"):
        raise ConfigError(
            f"leaderElection.namespace must be set, since this pod is in {home} and uses a kubeconfig. Name "
            "the namespace for the Lease and the state, in the kubeconfig's cluster. If cloudctl has run "
            "there, this shows it: kubectl get leases -A --field-selector metadata.name=" + config.name
        )
    return Installation(settings.namespace or home, config.name)
