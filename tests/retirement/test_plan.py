"""The pure rules, as tables."""

from dataclasses import replace

import pytest

from cloudctl.config.schema import Config
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.plan import plan
from cloudctl.controllers.retirement.progress import Progress
from cloudctl.controllers.retirement.triggers import find_all
from cloudctl.controllers.retirement.triggers.trigger import Signs, Trigger
from cloudctl.drain.progress import DrainProgress
from cloudctl.model.errors import Throttled
from cloudctl.model.instance import Instance, Missing, ScheduledEvent, Unknown
from cloudctl.model.node import Condition, Node
from cloudctl.model.pause import Pause
from cloudctl.model.pod import Pod, Workload
from cloudctl.model.scope import Scope
from cloudctl.model.selector import Selector
from cloudctl.runtime.snapshot import Snapshot
from tests.retirement.fleet import ADDED, CLUSTER_TAG, LABEL, RECORD

NOW = 1_800_000_000.0
ID = "i-0123456789abcdef0"
SCOPE = Scope(Selector.parse(""), "us-east-1", "prod", 300.0)
CONFIG = Config.model_validate({"retirement": {"scheduledEvents": True, "notReadyAfter": "10m"}})
RUNNING = Instance(ID, "running", tags={CLUSTER_TAG: "owned"}, private_dns_name="ip-10-0-1-5.ec2.internal")


def saved(step, left=60, called_ago=None, cause=None):
    called = None if called_ago is None else NOW - called_ago
    record = Operation(ID, step, NOW - 100, NOW + left, called, cause).dumps()
    return {"annotations": {RECORD: record}, "unschedulable": True, "slot": "held"}


def state(name):
    return {"answer": replace(RUNNING, state=name)}


def shows(reason):
    return {"retiring": Condition("True", reason, "")}


def pod(**fields):
    pods = (Pod("default", "web", workload=Workload("ReplicaSet", "web"), **fields),)
    return {"drain": DrainProgress(pods, attachments=())}


def not_ready(seconds, ready="Unknown"):
    return {"ready": ready, "ready_changed": NOW - seconds, "since": {(ready, NOW - seconds): NOW - seconds}}


def event(starts_in):
    return {"event": ScheduledEvent("instance-stop", "soon", NOW + starts_in)}


ASKED = {"labels": {LABEL: "true"}}
DRAINING = ASKED | saved("Draining")
OVERDUE = ASKED | saved("Draining", left=0)
TERMINATING = ASKED | saved("Terminating")
EVENT = event(86400)
IN_DOUBT = saved("Draining", called_ago=89)
BY_OPERATOR = saved("Draining", cause="operator")
REPAIR = {"triggers": [Trigger("KernelDeadlock", "condition")]}
MISSING = {"answer": Missing()}
UNWELL = {"cluster_unwell": True}
POOL_UNWELL = {"pool_unwell": True}
FORCED = {"labels": {LABEL: "force"}}
NO_WAITS = {"waits_unknown": "malformed"}
THROTTLED = {"answer": Unknown(Throttled(""))}
FULL = {"slot": "none"}
STRANGER = {"slot": "free"}
CLOSED = {"next_window": NOW + 3600}
PROTECTED = pod(opt_out="cloudctl/do-not-retire=true")
PAUSED = {"pause": Pause("", "", NOW)}

# What is known, and then the action and the condition's reason.
CASES = {
    "nothing asks": ({}, None, None),
    "asked": (ASKED, "begin", "Draining"),
    "an empty label asks": ({"labels": {LABEL: ""}}, "begin", "Draining"),
    "false does not": ({"labels": {LABEL: "False"}}, None, None),
    "an event": (EVENT, "begin", "Draining"),
    "an event, stopping": (EVENT | state("stopping"), None, None),
    "not Ready, a second short": (not_ready(599), None, None),
    "not Ready long enough": (not_ready(600), "begin", "Draining"),
    "unwell": (EVENT | UNWELL, None, None),
    "unwell, asked": (ASKED | UNWELL, None, "Queued"),
    "unwell, forced": (FORCED | UNWELL, "begin", "Draining"),
    "unwell, asked for one that is down": (ASKED | UNWELL | {"ready": "Unknown"}, "begin", "Draining"),
    "unwell, asked and drained": (DRAINING | UNWELL, None, "Draining"),
    "its pool is unwell, asked": (ASKED | POOL_UNWELL, None, "Queued"),
    "its pool is unwell, forced": (FORCED | POOL_UNWELL, "begin", "Draining"),
    "its pool is unwell, asked for one that is down": (
        ASKED | POOL_UNWELL | {"ready": "False"},
        "begin",
        "Draining",
    ),
    "its pool is unwell, not Ready long enough": (not_ready(600) | POOL_UNWELL, None, None),
    "its pool is unwell, an event": (EVENT | POOL_UNWELL, "begin", "Draining"),
    "the waits cannot be read": (ASKED | NO_WAITS, None, "Queued"),
    "the waits cannot be read, drained": (DRAINING | NO_WAITS, None, "Draining"),
    "the waits cannot be read, withdrawn": (BY_OPERATOR | NO_WAITS, "withdraw", None),
    "no answer, withdrawn": (BY_OPERATOR | THROTTLED, "withdraw", None),
    "no answer, withdrawn, an event may carry on": (BY_OPERATOR | EVENT | THROTTLED, None, None),
    "no answer, begun for an event": (saved("Draining", cause="maintenance") | THROTTLED, None, None),
    "no answer, withdrawn long after a call": (
        saved("Draining", called_ago=900, cause="operator") | THROTTLED,
        None,
        None,
    ),
    "no answer, withdrawn when it was gone": (shows("Terminated") | THROTTLED, None, "Terminated"),
    "unwell, drained": (EVENT | UNWELL | saved("Draining"), None, "Draining"),
    "unwell past the deadline": (EVENT | UNWELL | saved("Draining", 0), "fail", "Failed"),
    "outside the windows": (ASKED | CLOSED, None, "Queued"),
    "outside the windows, forced": (FORCED | CLOSED, "begin", "Draining"),
    "outside the windows, a repair": (REPAIR | CLOSED, "begin", "Draining"),
    "a drain fits between the window and the event": (event(3600 + 900) | CLOSED, None, None),
    "it does not": (event(3600 + 899) | CLOSED, "begin", "Draining"),
    "the request must wait, and a repair need not": (ASKED | REPAIR | CLOSED, "begin", "Draining"),
    "paused": (ASKED | PAUSED, None, "Queued"),
    "paused, drained": (DRAINING | shows("Draining") | PAUSED, None, "Draining"),
    "paused, withdrawn": (BY_OPERATOR | PAUSED, "withdraw", None),
    "no slot": (ASKED | FULL, None, "Queued"),
    "its own slot": (ASKED | {"slot": "held"}, "begin", "Draining"),
    "backing off": (ASKED | shows("Failed") | {"retry_at": 1.0}, None, "Failed"),
    "named by instance ID": (ASKED | {"name": f"{ID}.corp.example"}, "begin", "Draining"),
    "named after another": (ASKED | {"name": "ip-10-0-1-50.ec2.internal"}, None, "Failed"),
    "no cluster tag": (ASKED | {"answer": replace(RUNNING, tags={})}, None, "Failed"),
    "a rival": (ASKED | {"rivals": ("b",)}, None, "Failed"),
    "a rival, later": (DRAINING | {"rivals": ("b",)}, "fail", "Failed"),
    "a cordon could not be noted": (ASKED | {"annotations": {ADDED: "{"}}, None, "Failed"),
    "uncordoned": (DRAINING | {"unschedulable": False}, "cordon", "Draining"),
    "a pod": (DRAINING | pod(), "evict", "Draining"),
    "a pod that is stopping": (DRAINING | pod(gone_by=NOW - 1), None, "Draining"),
    "within its grace, kubelet ailing": (
        DRAINING | pod(gone_by=NOW + 1) | {"ready": "False"},
        None,
        "Draining",
    ),
    "past it": (DRAINING | pod(gone_by=NOW - 1) | {"ready": "False"}, "terminate", "Terminating"),
    "kubelet dead": (DRAINING | pod(gone_by=NOW + 1) | not_ready(1), "terminate", "Terminating"),
    "kubelet dead, pod not evicted": (DRAINING | pod() | not_ready(1), "evict", "Draining"),
    "a pod at the deadline": (OVERDUE | pod(), "fail", "Failed"),
    "drained at the deadline": (OVERDUE, "terminate", "Terminating"),
    "withdrawn": (saved("Draining"), "withdraw", None),
    "withdrawn too late, EC2 lags": (saved("Terminating"), None, "Terminating"),
    "no answer": (OVERDUE | shows("Draining") | {"answer": Unknown(Throttled(""))}, None, "Draining"),
    "call made, not saved": (DRAINING | state("shutting-down"), "follow", "Terminating"),
    "accepted, EC2 lags": (TERMINATING, None, "Terminating"),
    "accepted, runs at the deadline": (ASKED | saved("Terminating", 0), "fail", "Failed"),
    "shuts down at the deadline": (saved("Terminating", 0) | state("shutting-down"), None, "Terminating"),
    "terminated": (TERMINATING | state("terminated"), "finish", "Terminated"),
    "accepted, then not found": (TERMINATING | MISSING, None, "Terminating"),
    "accepted, not found at the deadline": (ASKED | saved("Terminating", 0) | MISSING, "fail", "Failed"),
    "not found, kubelet dead": (ASKED | MISSING | not_ready(1), None, "Queued"),
    "not found, kubelet alive": (ASKED | MISSING, None, "Queued"),
    "not found, young": (ASKED | MISSING | not_ready(1) | {"created": NOW - 1}, None, "Queued"),
    "not found until the deadline": (OVERDUE | MISSING, "fail", "Failed"),
    "someone else terminates": (EVENT | state("shutting-down"), None, None),
    "finished, a read lags": (ASKED | shows("Terminated") | state("shutting-down"), None, "Terminated"),
    "finished, it lags further": (ASKED | {"seen_terminated": True}, None, "Terminated"),
    "an edited condition": (ASKED | shows("Terminated"), "begin", "Draining"),
    "edited while terminating": (TERMINATING | shows("Terminated"), None, "Terminating"),
    "garbage": (ASKED | {"annotations": {RECORD: "x"}}, "erase", None),
    "a stranger's record, not asked": (saved("Draining") | STRANGER, "erase", None),
    "a stranger's record, no slot": (DRAINING | STRANGER | FULL, "erase", None),
    "a stranger's claim of a call": (TERMINATING | STRANGER, "erase", None),
    "in doubt": (ASKED | IN_DOUBT, "terminate", "Terminating"),
    "in doubt, withdrawn": (IN_DOUBT, None, "Terminating"),
    "in doubt, withdrawn, not found": (IN_DOUBT | MISSING, None, "Terminating"),
    "in doubt, a pod has arrived": (ASKED | IN_DOUBT | pod(), None, "Terminating"),
    "in doubt, uncordoned": (ASKED | IN_DOUBT | {"unschedulable": False}, "cordon", "Terminating"),
    "in doubt, a rival": (ASKED | IN_DOUBT | {"rivals": ("b",)}, None, "Terminating"),
    "in doubt, withdrawn, it landed": (IN_DOUBT | state("shutting-down"), "follow", "Terminating"),
    "in doubt, withdrawn, it ended": (IN_DOUBT | state("terminated"), "finish", "Terminated"),
    "withdrawn, the call never landed": (saved("Draining", called_ago=90), "withdraw", None),
    "a stranger's call in doubt": (ASKED | IN_DOUBT | STRANGER, "erase", None),
    "a call years away": (saved("Draining", called_ago=-(10**8)), "erase", None),
    "Ready, and someone else ended it": (ASKED | state("terminated"), None, "Failed"),
    "Ready, and someone else ended it in mid-drain": (DRAINING | state("terminated"), "fail", "Failed"),
    "not Ready, and someone else ended it": (ASKED | state("terminated") | not_ready(1), None, "Terminated"),
    "withdrawn, and an event carries on": (BY_OPERATOR | EVENT, "terminate", "Terminating"),
    "withdrawn, and a repair must wait": (BY_OPERATOR | REPAIR | {"pool_unwell": True}, "withdraw", None),
    "withdrawn, not found": (BY_OPERATOR | MISSING, "withdraw", None),
    "a repair goes on in a pool that falls ill": (
        saved("Draining", cause="condition") | REPAIR | {"pool_unwell": True},
        "terminate",
        "Terminating",
    ),
    "a stranger's record on the control plane": (
        DRAINING | STRANGER | {"control_plane_objection": "one at a time"},
        "erase",
        None,
    ),
    "a new leader has yet to list the pods": (OVERDUE | {"drain": DrainProgress()}, None, "Draining"),
    "they cannot be listed until the deadline": (
        OVERDUE | {"drain": DrainProgress(error="403")},
        "fail",
        "Failed",
    ),
    "protected": (ASKED | PROTECTED, None, "Queued"),
    "protected, forced": (FORCED | PROTECTED, "begin", "Draining"),
    "protected, a repair": (REPAIR | PROTECTED, None, None),
    "protected in mid-drain": (DRAINING | PROTECTED, None, "Draining"),
    "protected until the deadline": (OVERDUE | PROTECTED, "fail", "Failed"),
    "protected in mid-drain, forced": (DRAINING | FORCED | PROTECTED, "evict", "Draining"),
    "Karpenter's, forced": ({"labels": {LABEL: "force", "karpenter.sh/nodepool": "a"}}, None, "Failed"),
    "Karpenter's by its instance": (
        ASKED | {"answer": replace(RUNNING, tags={CLUSTER_TAG: "owned", "karpenter.sh/nodepool": "a"})},
        None,
        "Failed",
    ),
    "managed by AWS": (ASKED | {"answer": replace(RUNNING, is_managed=True)}, None, "Failed"),
    "a managed group's": (
        {"labels": {LABEL: "true", "eks.amazonaws.com/nodegroup": "a"}},
        "begin",
        "Draining",
    ),
    "a deadline years away": (saved("Terminating", 10**8), "erase", None),
}


def planned(facts, config=CONFIG):
    def among(fields):
        return {key: value for key, value in facts.items() if key in fields}

    at = Snapshot(config, SCOPE, NOW, 0.0, pause=facts.get("pause"))
    node = replace(Node("ip-10-0-1-5.ec2.internal", "uid", ready="True"), **among(Node.__dataclass_fields__))
    progress = Progress(node, **among(["retry_at", "seen_terminated"]))
    empty = DrainProgress((), attachments=())
    it = replace(
        Retirement(at, node, ID, RUNNING, progress, drain=empty), **among(Retirement.__dataclass_fields__)
    )
    triggers = find_all(Signs(node, at, **among(["since", "event"])))
    return plan(replace(it, triggers=[*triggers, *it.triggers]))


@pytest.mark.parametrize(("facts", "action", "reason"), CASES.values(), ids=CASES)
def test_plan(facts, action, reason):
    result = planned(facts)
    assert (result.action and result.action.name) == action
    assert (result.condition and result.condition.reason) == reason


KINDS = {
    "asked": (ASKED, ""),
    "asked, and queued": (ASKED | FULL, ""),
    "an event": (EVENT, "automatic"),
    "an event, and queued": (EVENT | FULL, "automatic"),
    "an event carries a request's drain on": (BY_OPERATOR | EVENT | pod(), "automatic"),
    "refused": (ASKED | {"rivals": ("b",)}, "refused"),
    "refused in mid-drain": (DRAINING | {"rivals": ("b",)}, "refused"),
    "timed out": (OVERDUE | pod(), ""),
}


@pytest.mark.parametrize(("facts", "kind"), KINDS.values(), ids=KINDS)
def test_the_condition_has_a_kind(facts, kind):
    assert planned(facts).condition.kind == kind


FORGED = {
    "it could begin anyway": (REPAIR, "terminate"),
    "its pool is unwell": (REPAIR | POOL_UNWELL, "erase"),
    "a pod opts out": (REPAIR | pod(opt_out="cloudctl/do-not-retire=true"), "erase"),
    "outside the windows": (ASKED | CLOSED, "erase"),
    "on the control plane": (ASKED | {"control_plane_objection": "one at a time"}, "erase"),
    "no slot": (ASKED | FULL, "erase"),
}


@pytest.mark.parametrize(("facts", "action"), FORGED.values(), ids=FORGED)
def test_a_strangers_record_skips_no_blocker(facts, action):
    config = Config.model_validate({"retirement": {"waitForReplacement": False}})
    assert planned(saved("Draining") | STRANGER | facts, config).action.name == action


def test_each_step_has_its_own_deadline():
    assert planned(ASKED).save == Operation(ID, "Draining", NOW, NOW + 900, cause="operator", by="cloudctl")
    assert planned(DRAINING).save == Operation(ID, "Terminating", NOW - 100, NOW + 600)
