"""`cloudctl queue-template`: its lint, and the stack that it makes on moto."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from cloudctl.sandbox import notices
from cloudctl.sandbox.daemon_process import wait_for

INSTANCE = "i-0123456789abcdef0"
STACK = "cloudctl-prod"

pytestmark = pytest.mark.filterwarnings("ignore:Tried to parse AWS")


@pytest.fixture(scope="module")
def template():
    """Printed with no config, kubeconfig or credentials in reach."""
    return subprocess.check_output([sys.executable, "-m", "cloudctl", "queue-template"], env={}, text=True)


@pytest.fixture
def bus(template, ec2, monkeypatch):
    """The stack on moto. `bus.put(notice)` puts an event on the default bus."""
    # Importing moto's CloudFormation takes seconds, which only these tests should pay.
    from moto.cloudformation.models import cloudformation_backends
    from moto.events.models import events_backends
    from moto.events.utils import EventTemplateParser as Envelope
    from moto.sqs.models import sqs_backends

    from cloudctl.sandbox.sqs.moto_store import MotoStore

    # EventBridge's envelope has the account, and moto's leaves it out.
    whole = Envelope.DEFAULT_EVENT_INPUT_TEMPLATE.replace("{", '{"account": "<account>", ', 1)
    monkeypatch.setattr(Envelope, "DEFAULT_EVENT_INPUT_TEMPLATE", whole)

    stacks, events = (each[ec2.account_id][ec2.region] for each in (cloudformation_backends, events_backends))

    def put(event):
        entry = {"Source": event["source"], "DetailType": event["detail-type"]}
        events.put_events([entry | {"Detail": json.dumps(event["detail"])}])

    outputs = {
        each["OutputKey"]: each["OutputValue"] for each in stacks.create_stack(STACK, template, {}).outputs
    }
    queue = ec2.sqs.serve(STACK, MotoStore(sqs_backends[ec2.account_id][ec2.region].queues[STACK]))
    yield SimpleNamespace(put=put, outputs=outputs, queue=queue)
    stacks.reset()
    events.reset()


def test_it_passes_cfn_lint(template):
    command = [Path(sys.executable).with_name("cfn-lint"), "--regions", "us-east-1"]
    result = subprocess.run(command, input=template, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_the_queue_is_encrypted_and_only_our_rules_and_the_topic_may_send(template):
    resources = yaml.load(template, yaml.BaseLoader)["Resources"]  # it drops tags such as !GetAtt
    assert resources["Queue"]["Properties"]["SqsManagedSseEnabled"] == "true"
    tls, rules, optional = resources["QueuePolicy"]["Properties"]["PolicyDocument"]["Statement"]
    assert (tls["Effect"], tls["Principal"], tls["Action"]) == ("Deny", "*", "sqs:*")
    assert tls["Condition"] == {"Bool": {"aws:SecureTransport": "false"}}
    assert rules["Principal"] == {"Service": "events.amazonaws.com"}
    assert rules["Condition"]["ArnEquals"]["aws:SourceArn"] == [
        f"{name}.Arn" for name, each in resources.items() if each["Type"] == "AWS::Events::Rule"
    ]
    _, topic, _ = optional
    assert topic["Condition"] == {"ArnEquals": {"aws:SourceArn": "HookTopicArn"}}


def test_the_rules_pass_each_kind_once_and_nothing_else(bus, ec2):
    scale_in = notices.scale_in(ec2.autoscaling.begin_termination(INSTANCE))
    wanted = [
        notices.spot(INSTANCE),
        notices.capacity_reservation(INSTANCE),
        notices.capacity_reservation(
            INSTANCE, detail_type="EC2 Interruptible Capacity Reservation Instance Interruption Warning"
        ),
        notices.rebalance(INSTANCE),
        *(
            notices.state_change(INSTANCE, each)
            for each in ("stopping", "stopped", "shutting-down", "terminated")
        ),
        scale_in,
        notices.health([INSTANCE]),
    ]
    unwanted = [
        *(notices.state_change(INSTANCE, each) for each in ("pending", "running")),
        scale_in | {"detail-type": "EC2 Instance-launch Lifecycle Action"},
        notices.spot(INSTANCE) | {"source": "my.app"},
        notices.health([INSTANCE], service="RDS"),
        notices.health([INSTANCE], category="issue"),
        notices.health([INSTANCE], event_region="eu-west-1"),
    ]
    for event in wanted + unwanted:
        bus.put(event)
    assert [json.loads(body)["detail"] for body in bus.queue.bodies()] == [each["detail"] for each in wanted]
    assert bus.outputs == {
        "QueueUrl": f"https://sqs.us-east-1.amazonaws.com/{ec2.account_id}/{STACK}",
        "QueueArn": bus.queue.arn,
    }


def test_an_event_on_the_bus_reaches_a_cordon(bus, cluster, join, daemon):
    (name, instance), (other, _) = join(), join()
    process = daemon({"clusterName": "c", "interruptions": {"enabled": True, "queueUrl": bus.queue.url}})
    process.wait_for_log("synced")
    bus.put(notices.spot(instance))
    wait_for(lambda: not bus.queue.bodies(), "the message to be deleted")
    assert [cluster.node(each)["spec"].get("unschedulable") for each in (name, other)] == [True, None]
