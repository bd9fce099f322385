"""Every setting, with its default and meaning. The docs' tables and the chart's schema are made from this.

A controller's own section is in its folder, in `settings.py`.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Literal, Self

from pydantic import Field, model_validator

from cloudctl.config import values
from cloudctl.config.notifications import NotificationsConfig
from cloudctl.config.problems import ConfigProblem
from cloudctl.config.section import MINUTE, Section
from cloudctl.config.tables import Tables, table_problems
from cloudctl.controllers.initialization.settings import InitializationConfig
from cloudctl.controllers.interruptions.settings import InterruptionsConfig
from cloudctl.controllers.lifecycle.settings import LifecycleConfig
from cloudctl.controllers.retirement.settings import RetirementConfig
from cloudctl.controllers.tagging.settings import TaggingConfig
from cloudctl.controllers.unregistered.settings import UnregisteredConfig
from cloudctl.controllers.volume_tagging.settings import VolumeTaggingConfig
from cloudctl.model.durations import format_duration
from cloudctl.model.selector import Selector

_parse_selector = lru_cache(maxsize=16)(Selector.parse)


class ServiceEndpoints(Section):
    ec2: values.Url = Field(default="", description="The URL of EC2. It wins over `endpointUrl`.")
    sts: values.Url = Field(default="", description="The URL of STS. It wins over `endpointUrl`.")
    sqs: values.Url = Field(default="", description="The URL of SQS. It wins over `endpointUrl`.")
    autoscaling: values.Url = Field(
        default="", description="The URL of Auto Scaling. It wins over `endpointUrl`."
    )


class AwsConfig(Section):
    region: values.Region = Field(
        default="",
        description="The cluster's region. If empty: `AWS_REGION`, `AWS_DEFAULT_REGION`, the profile, "
        "then instance metadata.",
    )
    account_id: values.AccountId = Field(
        default="", description="The cluster's 12-digit account. If set, credentials of another are refused."
    )
    role_arn: values.RoleArn = Field(
        default="", description="A role to assume, with the credentials that AWS's default chain finds."
    )
    external_id: values.ExternalId = Field(
        default="",
        description="Sent when assuming `roleArn`, for a trust policy that checks `sts:ExternalId`.",
    )
    source_arn: values.SourceArn = Field(
        default="",
        description="Sent when assuming `roleArn`, for a trust policy that checks `aws:SourceArn`.",
    )
    endpoint_url: values.Url = Field(
        default="",
        description="The URL of every AWS service. `AWS_ENDPOINT_URL` and `AWS_ENDPOINT_URL_<SERVICE>` "
        "work too.",
    )
    service_endpoints: ServiceEndpoints = Field(
        default_factory=ServiceEndpoints, description="URLs of single services, such as VPC endpoints."
    )
    tag_writes_per_second: values.Rate = Field(
        default=5.0,
        description="The steady rate of tag calls, each for a batch. The default is half of what EC2 allows "
        "an account.",
    )
    tag_write_burst: values.Count = Field(
        default=50, description="How many tag calls may go out at once before the steady rate applies."
    )

    def _conflicts(self) -> Iterator[ConfigProblem]:
        if self.external_id and not self.role_arn:
            yield ConfigProblem(
                ("externalId",), "this is sent only when assuming a role. Set roleArn, or remove it"
            )


class LeaderElectionConfig(Section):
    enabled: bool = Field(
        default=True, description="Act only while holding the Lease. Turn it off only for a single process."
    )
    namespace: values.Namespace = Field(
        default="", description="Where the Lease is. If empty: the pod's namespace, then `kube-system`."
    )
    lease_duration: values.Period = Field(
        default=15.0,
        description="How long a standby waits, after the last renewal it saw, before taking over.",
    )
    renew_deadline: values.Period = Field(
        default=10.0,
        description="How long a leader that cannot renew goes on acting. Shorter than `leaseDuration`.",
    )
    retry_period: values.Period = Field(
        default=2.0, description="How often the Lease is renewed or asked for. Shorter than `renewDeadline`."
    )

    def _conflicts(self) -> Iterator[ConfigProblem]:
        if self.lease_duration > 2**31 - 1:  # its seconds are an int32
            yield ConfigProblem(("leaseDuration",), "a Lease holds at most 68 years. Write it like 15s")
        lease = ("leaseDuration", self.lease_duration)
        renew = ("renewDeadline", self.renew_deadline)
        retry = ("retryPeriod", self.retry_period)
        for (short_key, short), (long_key, long), danger in (
            (renew, lease, "two leaders could act at once"),
            (retry, renew, "a leader could never renew in time"),
        ):
            if short >= long:
                yield ConfigProblem(
                    (short_key,),
                    f"{format_duration(short)} is not shorter than {long_key} ({format_duration(long)}), "
                    f"so {danger}. Lower {short_key} or raise {long_key}",
                    other_keys=(long_key,),
                )


class MetricsConfig(Section):
    bind_address: values.Address = Field(
        default=":10268",
        description="Serves `/metrics`, `/healthz` and `/readyz`. No host means every address; port 0 means "
        "any free port.",
    )

    @property
    def host(self) -> str:
        """Without brackets, and empty for every address."""
        return values.split_address(self.bind_address)[0]

    @property
    def port(self) -> int:
        return values.split_address(self.bind_address)[1]


class LogConfig(Section):
    reloadable = True

    level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="The least severe level that is logged."
    )
    format: Literal["auto", "text", "json"] = Field(
        default="auto", description="`auto` is text on a terminal and JSON elsewhere."
    )


class Config(Section):
    name: values.InstallationName = Field(
        default="cloudctl",
        description="This installation, as a DNS label. It names the Lease and the ownership marker, so "
        "after a rename list the old name in `tagging.adoptFrom`.",
    )
    cluster_name: values.ClusterName = Field(
        default="", description="As in the instance tag `kubernetes.io/cluster/<clusterName>`."
    )
    cluster_name_from_instance: bool = Field(
        default=False,
        description="If `clusterName` is empty, take it from the cluster tag of the instance that cloudctl "
        "runs on.",
    )
    node_selector: values.SelectorText = Field(
        default="",
        description="A label selector, as for `kubectl get -l`. Other Nodes and their instances are left as "
        "they are.",
    )
    node_eventual_consistency_grace_period: values.Duration = Field(
        default=5 * MINUTE,
        description='For this long after a Node is created, "not found" from EC2 means "not yet". '
        "May be `0s`.",
    )
    aws: AwsConfig = Field(default_factory=AwsConfig, description="How AWS is reached.")
    tables: Tables = Field(
        default={},
        description="What rules look values up in: each table's rows by key, and each row's cells by column. "
        "`cloudctl table` makes one from a CSV.",
    )
    tagging: TaggingConfig = Field(default_factory=TaggingConfig, description="Tags on the Nodes' instances.")
    volume_tagging: VolumeTaggingConfig = Field(
        default_factory=VolumeTaggingConfig, description="Tags on the EBS volumes of PersistentVolumes."
    )
    lifecycle: LifecycleConfig = Field(
        default_factory=LifecycleConfig, description="Nodes whose instance is stopped or gone."
    )
    initialization: InitializationConfig = Field(
        default_factory=InitializationConfig, description="New Nodes that wait for a cloud provider."
    )
    retirement: RetirementConfig = Field(
        default_factory=RetirementConfig, description="Draining Nodes and terminating their instances."
    )
    interruptions: InterruptionsConfig = Field(
        default_factory=InterruptionsConfig, description="Draining Nodes before AWS takes their instances."
    )
    unregistered: UnregisteredConfig = Field(
        default_factory=UnregisteredConfig, description="Instances that have the cluster's tag and no Node."
    )
    notifications: NotificationsConfig = Field(
        default_factory=NotificationsConfig, description="Messages to chat and to other programs."
    )
    leader_election: LeaderElectionConfig = Field(
        default_factory=LeaderElectionConfig, description="Which of several processes acts."
    )
    metrics: MetricsConfig = Field(default_factory=MetricsConfig, description="Metrics and health checks.")
    log: LogConfig = Field(default_factory=LogConfig, description="The log, which goes to stderr.")

    @property
    def selector(self) -> Selector:
        # Cached by its text, not on the model, so that a copy with another selector is never stale.
        return _parse_selector(self.node_selector)

    def controller_selectors(self) -> dict[str, Selector]:
        """Those that narrow `selector`, by the controller's name."""
        texts = {
            "retirement": self.retirement.node_selector,
            "interruptions": self.interruptions.node_selector,
        }
        return {name: _parse_selector(text) for name, text in texts.items() if text.strip()}

    def reloadable_sections(self) -> dict[str, object]:
        sections = {name: value for name, value in self if isinstance(value, Section) and value.reloadable}
        return {"tables": self.tables, **sections}

    def _taggers(self) -> dict[str, TaggingConfig | VolumeTaggingConfig]:
        return {"tagging": self.tagging, "volumeTagging": self.volume_tagging}

    @model_validator(mode="after")
    def _share_tables(self) -> Self:
        for section in self._taggers().values():
            section.take_tables(self.tables)
        return self

    def _doubts(self) -> Iterator[ConfigProblem]:
        if self.cluster_name or self.cluster_name_from_instance:
            return
        if self.notifications.webhooks:
            yield ConfigProblem(("notifications",), "the messages cannot name the cluster. Set clusterName")
        for name, section in self._taggers().items():
            for path in section.rule_set.paths_using("cluster"):
                yield ConfigProblem((name, *path), "{cluster} yields nothing. Set clusterName")

    def _conflicts(self) -> Iterator[ConfigProblem]:
        yield from table_problems(self.tables)
        for name, section in self._taggers().items():
            yield from (
                replace(each, path=(name, *each.path)) for each in section.lookup_problems(self.tables)
            )
        has_cluster_name = self.cluster_name or self.cluster_name_from_instance
        if self.interruptions.enabled and not has_cluster_name:
            yield ConfigProblem(
                ("interruptions", "enabled"),
                "only the hooks of instances that carry the cluster's tag are completed, so this needs the "
                "cluster's name. Set clusterName or clusterNameFromInstance",
            )
        if self.unregistered.enabled and not has_cluster_name:
            yield ConfigProblem(
                ("unregistered", "enabled"),
                "instances with no Node are found by the cluster's tag, so this needs the cluster's name. "
                "Set clusterName or clusterNameFromInstance",
            )
        if self.retirement.enabled and not has_cluster_name:
            yield ConfigProblem(
                ("retirement", "enabled"),
                "retirement terminates only instances that carry the cluster's tag, so it needs the "
                "cluster's name. Set clusterName or clusterNameFromInstance",
            )
