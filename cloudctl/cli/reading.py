"""How a read-only command gets its config."""

import sys
from dataclasses import dataclass
from pathlib import Path

from cloudctl.config.helm_values import load_values
from cloudctl.config.schema import Config
from cloudctl.config.source import ConfigSource
from cloudctl.model.errors import ConfigError
from cloudctl.model.label_rules import is_dns_label
from cloudctl.runtime.logs import configure_logs


def load_config(path: Path | None) -> Config:
    configure_logs("warning", "text")
    return ConfigSource(path).load()


@dataclass(frozen=True)
class ChosenConfig:
    config: Config
    origin: str | None  # None for the defaults

    def note_if_default(self) -> None:
        """Decisions made on the defaults are easily taken for those of the installed daemon."""
        if self.origin is None:
            print("note: this is for the default config. --from-cluster takes the daemon's.", file=sys.stderr)


def choose_config(
    path: Path | None,
    values: list[Path] | None,
    from_cluster: bool,
    kubeconfig: Path | None,
    context: str | None,
    name: str | None,
    namespace: str | None,
) -> ChosenConfig:
    if sum(map(bool, (path, values, from_cluster))) > 1:
        raise ConfigError("give only one of --config, --values and --from-cluster.")
    if name is not None and not from_cluster:
        raise ConfigError("--name goes with --from-cluster. Otherwise the config gives the name.")
    if namespace is not None and not is_dns_label(namespace):
        raise ConfigError(f"--namespace is {namespace!r}. It takes lower-case letters, digits and hyphens.")
    config, origin = load_config(path), str(path) if path else None
    if values:
        config, origin = load_values(values), " with ".join(map(str, values))
    if from_cluster:
        from cloudctl.cli.installation import reach
        from cloudctl.kube.credentials import home_namespace
        from cloudctl.reports.running_config import running_config

        _, documents = reach(kubeconfig, context, name, namespace)
        config, is_named = (
            running_config(documents),
            documents.where.namespace in (namespace, home_namespace()),
        )
        aws, namespace = config.aws, documents.where.namespace
        # Whoever can create a ConfigMap can publish a config, and must not choose where our credentials go.
        if not is_named and any(
            (aws.endpoint_url, aws.role_arn, *aws.service_endpoints.model_dump().values())
        ):
            raise ConfigError(
                f"the config of {documents.where} names its own AWS endpoint or role. If that is your "
                f"installation, add --namespace {namespace}."
            )
        origin = f"the config of {documents.where}"
        print(f"note: this is for {origin}.", file=sys.stderr)
    if namespace and not config.leader_election.namespace:
        election = config.leader_election.model_copy(update={"namespace": namespace})
        config = config.model_copy(update={"leader_election": election})
    return ChosenConfig(config, origin)
