"""Something that needs a person. `status` lists it, and a notification tells when it begins and ends."""

from enum import StrEnum
from typing import NamedTuple


class ProblemKind(StrEnum):
    """The values are stored, and posted to webhooks."""

    NOT_READY = "not-ready"
    CONFIG_REFUSED = "config-refused"
    RESTART_NEEDED = "restart-needed"
    STATE = "state"
    NO_NODES = "no-nodes"
    UNANSWERED = "unanswered"
    KEEPS_FAILING = "keeps-failing"
    ON_EKS = "on-eks"
    DELETIONS_HELD = "deletions-held"
    FOREIGN_NODES = "foreign-nodes"
    WRONG_ACCOUNT = "wrong-account"
    RETIREMENT_FAILED = "retirement-failed"
    RETIREMENT_BLOCKED = "retirement-blocked"
    ROLL_STALLED = "roll-stalled"
    BREAKER_TRIPPED = "breaker-tripped"
    QUEUE = "queue"
    HOOK = "hook"
    NEVER_JOINS = "never-joins"
    WEBHOOK = "webhook"


class Problem(NamedTuple):
    kind: ProblemKind
    text: str  # may change while the problem lasts
    subject: str = ""  # tells it from others of its kind, where `node` and `pool` do not
    node: str = ""
    pool: str = ""
    detail: str = ""  # `status` shows it beside the Node, so only a notification adds it
    evidence: str = ""  # may hold secrets, so only `status` adds it
    controller: str = ""

    @property
    def key(self) -> str:
        """The same for as long as the problem lasts, under any leader."""
        return "/".join((self.kind, self.controller, self.subject, self.node or self.pool))

    @property
    def for_webhooks(self) -> str:
        is_plain = self.node or self.pool or not self.controller
        return " ".join(filter(None, ("" if is_plain else f"{self.controller}:", self.detail, self.text)))

    def __str__(self) -> str:
        return " ".join(filter(None, (self.controller and f"{self.controller}:", self.text, self.evidence)))
