import pytest

from cloudctl.config.schema import Config
from cloudctl.config.upstream import import_config
from cloudctl.config.upstream.known_flags import BOOLEANS, NO_EFFECT

HELM_CHART = ["--v=2", "--cloud-provider=aws"]
KOPS = [
    "--allocate-node-cidrs=true",
    "--cluster-cidr=100.96.0.0/11",
    "--cluster-name=minimal.example.com",
    "--configure-cloud-routes=false",
    "--leader-elect=true",
    "--v=2",
    "--cloud-provider=aws",
    "--use-service-account-credentials=true",
    "--cloud-config=cloud.conf",
]
KOPS_CONF = "[global]\nDisableSecurityGroupIngress = true\nNodeIPFamilies = ipv6\nNodeIPFamilies = ipv4\n"
EVERY_VALUE = {
    "--controllers": "-cloud-node,*,-service,-route,tagging",
    "--tags": "a=0042,y=1e3,b=,c=no,d=x: #z,é=\N{LINE SEPARATOR}",
    "--resources": "volume",
    "--tagging-controller-rate-limit": "2.5",
    "--tagging-controller-burst-limit": "7",
    "--node-monitor-period": "1m0s",
    "--node-status-update-frequency": "90s",
    "--leader-elect": "false",
    "--leader-elect-lease-duration": "137s",
    "--leader-elect-renew-deadline": "107s",
    "--leader-elect-retry-period": "26s",
    "--leader-elect-resource-namespace": "ccm",
    "--bind-address": "::1",
    "-v": "4",
}
JOINED = [f"{flag}={value}" for flag, value in EVERY_VALUE.items()]
SEPARATE = [word for pair in EVERY_VALUE.items() for word in pair]
UPSTREAM_DEFAULTS = {
    "clusterNameFromInstance": True,
    "initialization": {"enabled": True},
    "tagging": {"enabled": False, "untagOnNodeDelete": True},
}


def enabled(config):
    return {name for name in ("initialization", "lifecycle", "tagging") if getattr(config, name).enabled}


def test_the_helm_charts_arguments(load, warnings_of):
    assert load(flags=HELM_CHART) == Config.model_validate(UPSTREAM_DEFAULTS)
    (warning,) = warnings_of(flags=HELM_CHART)
    assert "no service or route controller" in warning


def test_kops_arguments(load, warnings_of):
    families = {"initialization": {"enabled": True, "nodeIPFamilies": ["ipv6", "ipv4"]}}
    assert load(flags=KOPS, conf=KOPS_CONF) == Config.model_validate(UPSTREAM_DEFAULTS | families)
    assert [warning.split()[0] for warning in warnings_of(flags=KOPS, conf=KOPS_CONF)] == [
        "--allocate-node-cidrs",
        "--cluster-cidr",
        "--cluster-name",
        "--configure-cloud-routes",
        "--use-service-account-credentials",
        "--controllers",
        "cloud.conf:2:",
    ]


@pytest.mark.parametrize("flags", [JOINED, SEPARATE])
def test_every_flag_that_carries_over(load, warnings_of, flags):
    assert warnings_of(flags=flags) == []
    assert load(flags=flags) == load(
        """
        clusterNameFromInstance: true
        aws: {tagWritesPerSecond: 2.5, tagWriteBurst: 7}
        tagging:
          tags: {a: 0042, y: 1e3, b: "", c: no, d: "x: #z", é: "\\u2028"}
          resources: [volume]
          untagOnNodeDelete: true
        lifecycle: {monitorPeriod: 1m}
        initialization: {refreshPeriod: 90s}
        leaderElection:
          {enabled: false, namespace: ccm, leaseDuration: 137s, renewDeadline: 107s, retryPeriod: 26s}
        metrics: {bindAddress: "[::1]:10268"}
        log: {level: debug}
        """
    )


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["*"], {"initialization", "lifecycle"}),
        (["*,tagging"], {"initialization", "lifecycle", "tagging"}),
        (["*,-cloud-node-lifecycle-controller"], {"initialization"}),
        (["cloud-node-controller", "tagging"], {"initialization", "tagging"}),
        (["cloud-node-lifecycle,-cloud-node-lifecycle-controller"], {"lifecycle"}),
        (["-route"], set()),
    ],
)
def test_controllers(load, values, expected):
    assert enabled(load(flags=[f"--controllers={value}" for value in values])) == expected


@pytest.mark.parametrize(
    ("values", "tags"),
    [
        (["a=1,2"], {"a": "1,2"}),
        (['"a=1"'], {"a": "1"}),
        (['a=1,"b=2,3",c=x=y'], {"a": "1", "b": "2,3", "c": "x=y"}),
        (["a=1,b=1", "b=2"], {"a": "1", "b": "2"}),
    ],
)
def test_tags_split_as_in_pflag(load, values, tags):
    assert load(flags=[f"--tags={value}" for value in values]).tagging.tags == tags


def test_spellings_and_repeats(load):
    assert load(flags=["-v5"]).log.level == "debug"
    assert load(flags=["-v=5", "--v", "3"]).log.level == "info"
    assert load(flags=["--leader-elect=0", "--leader_elect", "-v=2"]).leader_election.enabled
    assert load(flags=["--resources=volume", "--resources=instance"]).tagging.resources == (
        "volume",
        "instance",
    )


def test_each_flag_without_effect_gets_one_warning(load, warnings_of):
    flags = [
        word for name in NO_EFFECT for word in ([f"--{name}"] if name in BOOLEANS else [f"--{name}", "1"])
    ]
    assert load(flags=flags) == load(flags=HELM_CHART)
    warnings = warnings_of(flags=[*flags, *flags, "--controllers=cloud-node"])
    assert [warning.split()[0] for warning in warnings] == [f"--{name}" for name in NO_EFFECT]


@pytest.mark.parametrize("value", ["", "=true"], ids=["alone", "with a value"])
def test_the_webhooks_http2_flag_gets_a_warning(warnings_of, value):
    warnings = warnings_of(flags=[f"--webhook-disable-http2-serving{value}", "--controllers=cloud-node"])
    assert warnings == ["--webhook-disable-http2-serving has no effect: cloudctl serves no webhooks"]


def test_a_limit_of_zero_keeps_ours(load, warnings_of):
    flags = [
        "--tagging-controller-rate-limit=0",
        "--tagging-controller-burst-limit=0",
        "--controllers=tagging",
    ]
    assert load(flags=flags).aws == Config().aws
    assert len(warnings_of(flags=flags)) == 2


def test_tags_with_tagging_off_get_a_warning(warnings_of):
    assert "tagging is off" in warnings_of(flags=["--tags=a=b"])[-1]
    assert "tagging is off" in warnings_of("tagging: {tags: {a: b}}", flags=["-v=2"])[-1]


def test_defaults_then_file_then_cloud_conf_then_flags(load):
    config = load(
        """
        clusterName: file
        aws: {region: eu-west-1}
        tagging: {enabled: true, untagOnNodeDelete: false, tags: {a: file, b: file}}
        lifecycle: {monitorPeriod: 9s, confirmPeriod: 9s}
        metrics: {bindAddress: ":9000"}
        """,
        conf="[Global]\nKubernetesClusterID = conf\n",
        flags=[
            "--node-monitor-period=1s",
            "--tags=b=flag",
            "--bind-address=127.0.0.1",
            "--cluster-name=flag",
        ],
    )
    assert enabled(config) == {"initialization", "lifecycle", "tagging"}
    assert (config.cluster_name, config.cluster_name_from_instance) == ("conf", False)
    assert (config.aws.region, config.metrics.bind_address) == ("eu-west-1", "127.0.0.1:9000")
    assert (config.tagging.tags, config.tagging.untag_on_node_delete) == ({"a": "file", "b": "flag"}, False)
    assert (config.lifecycle.monitor_period, config.lifecycle.confirm_period) == (1, 9)


def test_only_the_flag_may_name_a_cluster_tag(load, refusal):
    flags = ["--controllers=tagging", "--tags=kubernetes.io/cluster/prod=owned,a=b"]
    assert load(flags=flags).tagging.tags == {"kubernetes.io/cluster/prod": "owned", "a": "b"}
    assert "reserved" in refusal("tagging: {tags: {KubernetesCluster: prod}}", flags=flags)
    imported = import_config(flags)
    assert load(imported.yaml).tagging.tags == {"a": "b"}
    assert "kubernetes.io/cluster/prod is left out" in imported.left_out[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--cloud-provder aws", "Did you mean --cloud-provider?"),
        ("-cloud-provider=aws", "Did you mean --cloud-provider?"),
        ("--dryrun", "Did you mean --dry-run?"),
        ("--frobnicate", "unknown flag"),
        ("config.yaml", "--config FILE"),
        ("--tags", "needs a value"),
        ("--cluster-name --v=2", "needs a value"),
        ("--leader-elect=yes", "true or false"),
        ("--cloud-provider=gce", "--cloud-provider=aws"),
        ("--cloud-config=gone.conf", "gone.conf: there is no such file"),
        ("--controllers=*,service", "no service controller"),
        ("--controllers=node-route-controller", "no route controller"),
        ("--controllers=taging", "Did you mean tagging?"),
        ("--leader-elect-resource-name=cloud-controller-manager", "belongs to cloud-provider-aws"),
        ("--leader-elect-lease-duration=5s", "raise leaseDuration"),
        ("--node-monitor-period=5", "Write 5s"),
        ("--tags=team", "key=value"),
        ('--tags=a=1,"b=2', "quotes"),
        ("--tags=aws:x=1", "reserved"),
        ("--resources=bucket", "instance, volume or networkInterface"),
        ("--tagging-controller-rate-limit=-1", "0 or more"),
        ("--tagging-controller-burst-limit=1.5", "whole number"),
        ("--bind-address=127.0.0.1:80", "no port"),
        ("--v=loud", "whole number"),
    ],
)
def test_refused_with_the_flag_and_why(refusal, arguments, cause):
    message = refusal(flags=arguments.split())
    assert message.startswith(arguments.replace("=", " ").split()[0] + ": ")
    assert cause in message
    assert "\n" not in message


@pytest.mark.parametrize("flags", [HELM_CHART, KOPS, JOINED])
def test_import_means_the_same(make_source, load, flags):
    make_source(conf=KOPS_CONF)
    source = make_source(flags=flags)
    imported = import_config(["/bin/aws-cloud-controller-manager", *flags])
    assert load(imported.yaml) == source.load()
    assert imported.left_out == source.warnings


def test_import_of_no_flags_gives_upstreams_defaults(load):
    assert load(import_config([]).yaml) == Config.model_validate(UPSTREAM_DEFAULTS)


def test_import_leaves_out_the_kubeconfig():
    assert import_config(["--kubeconfig", "/etc/ccm.conf"]).left_out[0].startswith("--kubeconfig ")


def test_import_quotes_what_helm_would_misread():
    text = import_config(["--tags=a=0089,y=1e3,c=no"]).yaml
    assert "    a: '0089'\n    'y': '1e3'\n    c: 'no'\n" in text


@pytest.mark.parametrize(("word", "meaning"), [("TRUE", True), ("FALSE", False)])
def test_upstreams_booleans_may_be_in_capitals(load, word, meaning):
    assert load(flags=[f"--leader-elect={word}"]).leader_election.enabled is meaning
