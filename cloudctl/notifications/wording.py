"""The headline of each kind of news, and what a person should do next."""

from typing import NamedTuple

from cloudctl.model.problem import ProblemKind
from cloudctl.notifications.news import DROPPED, ROLL_BLOCKED, ROLL_ENDED, ROLL_WAITS, TEST

STATUS = "status"
_EXPLAIN = "explain {node} --from-cluster"


class Wording(NamedTuple):
    title: str
    command: str = ""  # of cloudctl
    advice: str = ""


PROBLEMS: dict[str, Wording] = {
    ProblemKind.NOT_READY: Wording("the leader cannot do its work", STATUS),
    ProblemKind.CONFIG_REFUSED: Wording(
        "the config is refused", STATUS, "Correct it or roll it back, and restart no pod until then."
    ),
    ProblemKind.RESTART_NEEDED: Wording("the config needs a restart", STATUS, "Restart cloudctl's pods."),
    ProblemKind.STATE: Wording("the stored state cannot be used", STATUS),
    ProblemKind.NO_NODES: Wording("no Node is looked after", "check --from-cluster"),
    ProblemKind.UNANSWERED: Wording("a request gets no answer", STATUS),
    ProblemKind.KEEPS_FAILING: Wording("calls keep failing", STATUS),
    ProblemKind.ON_EKS: Wording("lifecycle is on, on EKS", STATUS),
    ProblemKind.DELETIONS_HELD: Wording(
        "Node deletions are held", STATUS, "Check the AWS account and region before you delete any Node."
    ),
    ProblemKind.FOREIGN_NODES: Wording("EC2 does not know some Nodes", STATUS),
    ProblemKind.WRONG_ACCOUNT: Wording("the AWS account or region looks wrong", STATUS),
    ProblemKind.RETIREMENT_FAILED: Wording(
        "a retirement has failed", _EXPLAIN, "cloudctl keeps trying, so remove the cause."
    ),
    ProblemKind.RETIREMENT_BLOCKED: Wording("a retirement is blocked", _EXPLAIN),
    ProblemKind.ROLL_STALLED: Wording(
        "a roll has stalled", STATUS, "The pool's other Nodes are left as they are."
    ),
    ProblemKind.BREAKER_TRIPPED: Wording("a breaker has tripped", STATUS),
    ProblemKind.QUEUE: Wording("the interruption queue is in trouble", STATUS),
    ProblemKind.HOOK: Wording("a scale-in waits for its hook", STATUS),
    ProblemKind.NEVER_JOINS: Wording("new instances never join", STATUS),
    ProblemKind.WEBHOOK: Wording("a webhook keeps failing", STATUS),
}

ACTIONS = {
    "delete": Wording("Node deleted"),
    "taint": Wording("Node tainted"),
    "untaint": Wording("taint lifted"),
    "retirement-started": Wording("retirement started"),
    "retired": Wording("Node retired"),
    "retirement-cancelled": Wording("retirement cancelled"),
    "retirement-failed": PROBLEMS[ProblemKind.RETIREMENT_FAILED],
    "replacement-failed": PROBLEMS[ProblemKind.ROLL_STALLED],
    "retirement-continued": Wording("going on without a replacement"),
    "reboot": Wording("Node rebooted"),
    "interruption": Wording("draining on a notice from AWS"),
    "interruption-drained": Wording("drained in time"),
    "interruption-incomplete": Wording(
        "a drain did not finish before AWS took the instance",
        "history {node}",
        "Check that those pods run again elsewhere.",
    ),
    "interruption-ended": Wording("Node back in service"),
    "terminate-unregistered": Wording("terminated an instance that never joined"),
    "pause": Wording("cloudctl is paused", STATUS),
    "resume": Wording("cloudctl has resumed"),
    ROLL_ENDED: Wording("roll ended"),
    ROLL_WAITS: Wording("roll waits", "fleet --from-cluster"),
    ROLL_BLOCKED: Wording("a roll cannot go on", _EXPLAIN),
    DROPPED: Wording("notifications were dropped", STATUS),
    TEST: Wording("test message"),
}
