"""`cloudctl queue-template -o terraform`, which OpenTofu applies to moto.

The provider waits 25 s for each change of a queue to settle, so one test makes one apply serve for all.
"""

import json
import re
import subprocess
import sys

import boto3
import pytest
import yaml

from cloudctl.sandbox import notices
from cloudctl.sandbox.daemon_process import wait_for
from tests.support.opentofu import Tofu, serve_moto

LONGEST_NAME = "x" * 80
ROOT = """
variable "name" {}
variable "topic" {}

module "plain" {
  source = "./cloudctl-queue"
  name   = "cloudctl-prod"
}

module "subscribed" {
  source         = "./cloudctl-queue"
  name           = var.name
  hook_topic_arn = var.topic
}

output "plain" { value = module.plain }
output "subscribed" { value = module.subscribed }
"""


def printed(*options):
    return subprocess.check_output(
        [sys.executable, "-m", "cloudctl", "queue-template", *options], env={}, text=True
    )


def snake_case(name):
    return re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()


def unordered(value):
    """No list's order matters in a policy or a pattern."""
    if isinstance(value, dict):
        return {key: unordered(value[key]) for key in sorted(value)}
    return (
        sorted((unordered(each) for each in value if each is not None), key=str)
        if isinstance(value, list)
        else value
    )


def as_cloudformation_asks(name, topic, queue_url, region, account):
    """The template's resources and outputs, with its functions worked out. A rule's ARN is its pattern."""
    known = {
        "AWS::StackName": name,
        "AWS::Region": region,
        "AWS::NoValue": None,
        "HookTopicArn": topic,
        "Queue": queue_url,
        "Queue.Arn": f"arn:aws:sqs:{region}:{account}:{name}",
    }

    class Loader(yaml.SafeLoader):
        pass

    def choose(loader, node):
        _, if_topic, otherwise = loader.construct_sequence(node, deep=True)
        return if_topic if topic else otherwise

    Loader.add_constructor("!If", choose)
    Loader.add_constructor("!Not", lambda *_: None)
    Loader.add_constructor("!Ref", lambda _, node: known[node.value])
    Loader.add_constructor("!GetAtt", lambda _, node: known.get(node.value))
    text = printed()
    for key, each in yaml.load(text, Loader)["Resources"].items():
        known.setdefault(f"{key}.Arn", each["Properties"].get("EventPattern"))
    template = yaml.load(text, Loader)
    resources = [
        {each["Type"]: each["Properties"]}
        for each in template["Resources"].values()
        if topic or "Condition" not in each
    ]
    outputs = {snake_case(key): each["Value"] for key, each in template["Outputs"].items()}
    return unordered(resources), outputs


def as_made(aws, queue_url):
    """All that leads to this queue on moto, in CloudFormation's terms."""
    sqs, events, sns = map(aws, ("sqs", "events", "sns"))
    queue = sqs.get_queue_attributes(QueueUrl=queue_url, AttributeNames=["All"])["Attributes"]
    arn, policy = queue.pop("QueueArn"), queue.pop("Policy")
    untouched = sqs.create_queue(QueueName="untouched")["QueueUrl"]
    usual = sqs.get_queue_attributes(QueueUrl=untouched, AttributeNames=["All"])["Attributes"]
    del usual["SqsManagedSseEnabled"]  # it is on by default, and both templates ask for it all the same
    # The provider always sends a size, which is far more than any notice needs.
    settings = {
        key: json.loads(value)
        for key, value in queue.items()
        if value != usual.get(key) and not key.endswith(("Timestamp", "MaximumMessageSize"))
    }
    resources = [{"AWS::SQS::Queue": {"QueueName": arn.rpartition(":")[2], **settings}}]
    for rule in events.list_rules()["Rules"]:
        targets = events.list_targets_by_rule(Rule=rule["Name"])["Targets"]
        if rule["State"] == "ENABLED" and arn in (each["Arn"] for each in targets):
            policy = policy.replace(json.dumps(rule["Arn"]), rule["EventPattern"])
            resources.append(
                {"AWS::Events::Rule": {"EventPattern": json.loads(rule["EventPattern"]), "Targets": targets}}
            )
    resources.append({"AWS::SQS::QueuePolicy": {"Queues": [queue_url], "PolicyDocument": json.loads(policy)}})
    resources += (
        {"AWS::SNS::Subscription": {key: each[key] for key in ("TopicArn", "Protocol", "Endpoint")}}
        for each in sns.list_subscriptions()["Subscriptions"]
        if each["Endpoint"] == arn
    )
    return unordered(resources)


@pytest.fixture
def endpoint(ec2, monkeypatch):
    from moto.events.models import events_backends
    from moto.events.utils import EventTemplateParser as Envelope
    from moto.sns.models import sns_backends
    from moto.sqs.models import sqs_backends

    # EventBridge's envelope has the account, and moto's leaves it out.
    whole = Envelope.DEFAULT_EVENT_INPUT_TEMPLATE.replace("{", '{"account": "<account>", ', 1)
    monkeypatch.setattr(Envelope, "DEFAULT_EVENT_INPUT_TEMPLATE", whole)
    server = serve_moto()
    yield f"http://127.0.0.1:{server.port}"
    server.stop()
    for backends in (events_backends, sns_backends, sqs_backends):
        backends[ec2.account_id][ec2.region].reset()


@pytest.mark.timeout(1800)  # the first run fetches the provider
def test_it_makes_what_cloudformation_does_and_a_notice_reaches_a_cordon(
    endpoint, ec2, cluster, join, daemon, tmp_path
):
    from moto.sqs.models import sqs_backends

    from cloudctl.sandbox.sqs.moto_store import MotoStore

    def aws(service):
        return boto3.client(service, ec2.region, endpoint_url=endpoint)

    module = printed("-o", "terraform")
    parameters = yaml.load(printed("-o", "cloudformation"), yaml.BaseLoader)["Parameters"]
    assert re.findall(r'^variable "(.*)"', module, re.M) == ["name", *map(snake_case, parameters)]

    (tmp_path / "cloudctl-queue").mkdir()
    (tmp_path / "cloudctl-queue/main.tf").write_text(module)
    (tmp_path / "main.tf").write_text(ROOT)
    topic = aws("sns").create_topic(Name="hooks")["TopicArn"]
    variables = f"-var=name={LONGEST_NAME}", f"-var=topic={topic}"
    tofu = Tofu(tmp_path, endpoint, ec2.region)
    tofu("fmt", "-check", "-diff", "cloudctl-queue")
    tofu.init()
    assert json.loads(tofu("validate", "-json"))["diagnostics"] == []
    refusal = tofu("plan", "-var=name=a.fifo", f"-var=topic={topic}.fifo", status=1)
    assert "It must be 1 to 80 letters" in refusal
    assert "It must be empty, or the ARN of a standard SNS topic" in refusal
    tofu("apply", "-auto-approve", *variables)
    assert "No changes" in tofu("plan", *variables)

    outputs = json.loads(tofu("output", "-json"))
    for key, name, its_topic in (("plain", "cloudctl-prod", ""), ("subscribed", LONGEST_NAME, topic)):
        url = aws("sqs").get_queue_url(QueueName=name)["QueueUrl"]
        resources, wanted_outputs = as_cloudformation_asks(name, its_topic, url, ec2.region, ec2.account_id)
        assert as_made(aws, url) == resources
        assert outputs[key]["value"] == wanted_outputs

    queue = ec2.sqs.serve(
        "cloudctl-prod", MotoStore(sqs_backends[ec2.account_id][ec2.region].queues["cloudctl-prod"])
    )
    (warned, instance), (other, _) = join(), join()
    process = daemon({"clusterName": "c", "interruptions": {"enabled": True, "queueUrl": queue.url}})
    process.wait_for_log("synced")
    notice = notices.spot(instance)
    entry = {
        "Source": notice["source"],
        "DetailType": notice["detail-type"],
        "Detail": json.dumps(notice["detail"]),
    }
    aws("events").put_events(Entries=[entry])
    wait_for(lambda: cluster.node(warned)["spec"].get("unschedulable"), "the cordon")
    assert "unschedulable" not in cluster.node(other)["spec"]
