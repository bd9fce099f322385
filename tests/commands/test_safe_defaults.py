"""What `iam-policy` allows unasked, and what `check` refuses or warns of."""

import json
import re
import shlex

import pytest

from cloudctl.aws.sqs import Sqs
from tests.chart.helm import CHART, ROOT

MARKER = "cloudctl:cloudctl:*"
NEW = {"clusterName": "c", "tagging": {"tags": {"new": "1"}}}
OLD = {"clusterName": "c", "tagging": {"tags": {"old": "1"}}}


def removable(result):
    """The patterns of the keys that the policy lets go, with a ! before those that it only excepts."""
    assert result.status == 0, result.err
    return {
        ("!" if "Not" in operator else "") + key
        for statement in result.json["Statement"]
        if statement["Action"] == "ec2:DeleteTags"
        for operator, condition in statement["Condition"].items()
        if operator.startswith("ForAllValues")
        for key in condition["aws:TagKeys"]
    }


STRICT = {
    "by default": ([], NEW),
    "with --strict": (["--strict"], NEW),
    "with no cluster name": ([], {"tagging": NEW["tagging"]}),
}


@pytest.mark.parametrize(("options", "config"), STRICT.values(), ids=STRICT)
def test_the_policy_lets_only_our_keys_be_removed(cloudctl, options, config):
    assert removable(cloudctl("iam-policy", *options, config=config)) == {"new", MARKER}


def test_no_strict_lets_any_unreserved_key_be_removed(cloudctl):
    assert "!aws:*" in removable(cloudctl("iam-policy", "--no-strict", config=NEW))


def test_the_policy_for_no_config_only_reads_and_says_what_it_is_for(cloudctl):
    result = cloudctl("iam-policy")
    assert [each["Action"] for each in result.json["Statement"]] == [["ec2:DescribeInstances"]]
    assert "this is for the default config" in result.err


ONLY_REMOVE_ALL = {
    "tagging": {"tagging": {"removeAll": True}},
    "volumeTagging": {"volumeTagging": {"enabled": True, "removeAll": True}},
}


@pytest.mark.parametrize("config", ONLY_REMOVE_ALL.values(), ids=ONLY_REMOVE_ALL)
def test_remove_all_does_not_widen_the_policy_unasked(cloudctl, config):
    result = cloudctl("iam-policy", config=config)
    assert result.status == 2
    assert "--previous" in result.err


PREVIOUS = {
    "values": [{"image": {"repository": "a"}, "config": OLD}],
    "a parent chart's values": [{"ingress": {}, "cloudctl": {"config": OLD}}],
    "values in two files": [{"config": OLD}, {"nodeSelector": {"a": "b"}}],
    "a config": [OLD],
    "a config with the key that values have too": [OLD | {"nodeSelector": "a=b"}],
}


@pytest.mark.parametrize("files", PREVIOUS.values(), ids=PREVIOUS)
def test_previous_takes_values_or_a_config(cloudctl, config_file, files):
    previous = [f"--previous={config_file(each, f'{number}.yaml')}" for number, each in enumerate(files)]
    result = cloudctl("iam-policy", "--values", config_file({"config": NEW}), *previous)
    assert removable(result) == {"new", "old", MARKER}


MISUSED = {
    "two configs": ([json.dumps(OLD), json.dumps(NEW)], [], "only Helm values can be merged"),
    "with --no-strict": ([json.dumps(OLD)], ["--no-strict"], "only one of --previous and --no-strict"),
    "Helm's heading": (["USER-SUPPLIED VALUES:\nconfig: {}"], [], "helm get values -o yaml"),
    "a mistake in the values": (["config: {taging: {}}"], [], "0.yaml:1: taging: unknown key. Did you"),
}


@pytest.mark.parametrize(("files", "options", "message"), MISUSED.values(), ids=MISUSED)
def test_a_misuse_of_previous_is_named(cloudctl, tmp_path, files, options, message):
    for number, text in enumerate(files):
        (tmp_path / f"{number}.yaml").write_text(text)
    previous = [f"--previous={tmp_path}/{number}.yaml" for number in range(len(files))]
    result = cloudctl("iam-policy", *previous, *options, config=NEW)
    assert result.status == 2
    assert message in result.err


def test_the_readmes_commands_work_as_written(cloudctl, join, tmp_path, monkeypatch):
    join(tags={"kubernetes.io/cluster/prod": "owned"}, labels={"team": "payments"})
    readme = (ROOT / "README.md").read_text()
    (values,) = re.findall(r"```yaml\n(# my-values.yaml\n.*?)```", readme, re.DOTALL)
    (tmp_path / "my-values.yaml").write_text(values)
    (tmp_path / "charts").symlink_to(CHART.parent)
    monkeypatch.chdir(tmp_path)
    lines = re.findall(r"^cloudctl (\S+ --values [^>#\n]*)", readme, re.MULTILINE)
    assert [cloudctl(*shlex.split(line)).status for line in lines] == [0] * 6


EBS_KEYS = {
    "tags": {"tags": {"ebs.csi.aws.com/cluster": "true"}},
    "tags, in another case": {"tags": {"csivolumename": "a"}},
    "fromLabels": {"fromLabels": {"team": "CSIVolumeName"}},
    "fromAnnotations": {"fromAnnotations": {"team": "kubernetes.io/created-for/pvc/name"}},
}


@pytest.mark.parametrize("tagging", EBS_KEYS.values(), ids=EBS_KEYS)
def test_a_key_of_the_ebs_driver_is_refused(cloudctl, tagging):
    result = cloudctl("check", "--offline", config={"tagging": tagging})
    assert result.status == 2
    assert "is reserved: the EBS driver's IAM policy trusts it" in result.err


def test_a_key_of_the_ebs_driver_is_refused_in_upstreams_flag(cloudctl):
    result = cloudctl("import", "--controllers=tagging", "--tags=CSIVolumeName=a")
    assert result.status == 2
    assert "--tags: tagging.tags.CSIVolumeName: 'CSIVolumeName' is reserved" in result.err


def test_a_key_of_the_ebs_driver_may_be_read(cloudctl):
    assert (
        cloudctl("check", "--offline", config={"tagging": {"toLabels": {"CSIVolumeName": "a"}}}).status == 0
    )


@pytest.fixture
def queue_warnings(cloudctl, ec2, monkeypatch):
    """What `check` says of a queue with these attributes, by attribute."""
    config = {"clusterName": "c", "interruptions": {"enabled": True, "queueUrl": ec2.sqs.create_queue().url}}

    def warnings(**attributes):
        monkeypatch.setattr(Sqs, "attributes", lambda _: attributes)
        checks = cloudctl("check", "-o", "json", config=config).json["checks"]
        return {each["check"].split()[-1]: each for each in checks if "queue's" in each["check"]}

    return warnings


def allow(principal, **others):
    return {"Effect": "Allow", "Principal": principal, "Action": "sqs:SendMessage", **others}


EVENTS = {"Service": "events.amazonaws.com"}
DENY = {"Effect": "Deny"}
# Each policy's Statement, and whether a notice gets through.
POLICIES = {
    "anyone": ([allow("*", Condition={"ArnEquals": {"aws:SourceArn": "arn"}})], True),
    "any AWS principal, in a lone statement": (allow({"AWS": "*"}), True),
    "a list of services": ([allow({"Service": ["sqs.amazonaws.com", "sns.amazonaws.com"]})], True),
    "a wildcard action in another case": ([allow({"AWS": ["*"]}, Action=["SQS:Send*"])], True),
    "all but another action": ([{"Effect": "Allow", "Principal": "*", "NotAction": "sqs:Delete*"}], True),
    "a Deny without TLS": (
        [allow(EVENTS), allow("*", **DENY, Condition={"Bool": {"aws:SecureTransport": False}})],
        True,
    ),
    "only a Deny": ([allow(EVENTS, **DENY)], False),
    "a Deny that wins": ([allow(EVENTS), allow("*", **DENY, Action="*")], False),
    "a Deny of all but one role": (
        [allow(EVENTS), {**DENY, "NotPrincipal": {"AWS": "arn:aws:iam::1:role/a"}, "Action": "sqs:*"}],
        False,
    ),
    "another action": ([allow(EVENTS, Action="sqs:ReceiveMessage")], False),
    "only the account": ([allow({"AWS": "arn:aws:iam::123456789012:root"})], False),
    "not a policy": (7, False),
}


@pytest.mark.parametrize(("statement", "gets_through"), POLICIES.values(), ids=POLICIES)
def test_the_queues_policy_is_judged_by_its_meaning(queue_warnings, statement, gets_through):
    warnings = queue_warnings(Policy=json.dumps({"Version": "2012-10-17", "Statement": statement}))
    assert list(warnings) == ([] if gets_through else ["Policy"])


KMS_KEYS = {
    "a customer's key": ("arn:aws:kms:us-east-1:123456789012:key/1234", "kms:Decrypt"),
    "a customer's alias": ("alias/notices", "kms:Decrypt"),
    "AWS's key, by its alias's ARN": ("arn:aws:kms:us-east-1:123456789012:alias/aws/sqs", "cannot send"),
}


@pytest.mark.parametrize(("key", "says"), KMS_KEYS.values(), ids=KMS_KEYS)
def test_a_queues_kms_key_gets_a_warning(queue_warnings, key, says):
    warnings = queue_warnings(KmsMasterKeyId=key)
    assert "KmsMasterKeyId" in warnings
    assert says in warnings["KmsMasterKeyId"]["detail"]
