"""What a phase decides: an action or none, the condition to show, and why."""

from dataclasses import dataclass
from typing import NamedTuple

from cloudctl.controllers.retirement.operation import Operation
from cloudctl.drain.policy import DrainPolicy
from cloudctl.drain.steps import DrainStep
from cloudctl.model.node import Condition


class Action(NamedTuple):
    name: str  # as `plan` shows it
    event: str = ""
    history: str = ""
    outcome: str = ""  # for the metrics, if it ends the operation
    is_warning: bool = False
    # Undoing a withdrawn retirement, and recording one that has ended, go on during a pause.
    heeds_pause: bool = True
    cordons: bool | None = None  # False undoes the cordon
    erases_record: bool = False
    frees_slot: bool = False
    begins: bool = False


BEGIN = Action("begin", "RetirementStarted", "retirement-started", cordons=True, begins=True)
BEGIN_SURGE = BEGIN._replace(cordons=None)
BEGIN_REBOOT = BEGIN._replace(cordons=None)
REBOOT = Action("reboot", "RebootingInstance", "reboot")
ENTER_STANDBY = Action("surge", "LaunchingReplacement", "surge")
DRAIN = Action("cordon", "DrainStarted", cordons=True)  # at the end of a surge
CORDON = Action("cordon", "RetirementCordoned", cordons=True)
EVICT = Action("evict")
TERMINATE = Action("terminate", "TerminatingInstance")
FOLLOW = Action("follow", "TerminatingInstance", heeds_pause=False)
COMPLETE_HOOKS = Action("complete", heeds_pause=False)
FINISH = Action(
    "finish",
    "RetirementSucceeded",
    "retired",
    "succeeded",
    heeds_pause=False,
    erases_record=True,
    frees_slot=True,
)
# A failed operation is erased so that a new one can start. If kept, it would be polled for ever.
FAIL = Action("fail", "RetirementFailed", "retirement-failed", "failed", is_warning=True, erases_record=True)
WITHDRAW = Action(
    "withdraw",
    "RetirementWithdrawn",
    "retirement-cancelled",
    "cancelled",
    heeds_pause=False,
    cordons=False,
    erases_record=True,
    frees_slot=True,
)
ERASE = Action("erase", "RetirementRecordErased", is_warning=True, heeds_pause=False, erases_record=True)


@dataclass(frozen=True)
class Step:
    reason: str
    condition: Condition | None
    action: Action | None = None
    save: Operation | None = None
    # With a policy the Drainer works on the Node, and without one it stands still.
    policy: DrainPolicy | None = None
    drain: DrainStep | None = None
    protected_by: str = ""  # what keeps it from beginning or from going on, until someone acts
    # An automatic trigger is coming, or is held back. The Node gets no condition for that.
    waits_unseen: bool = False
    waits_for_slot: bool = False
    is_refusal: bool = False  # with no operation to fail
    is_gone: bool = False
    error: Exception | None = None
    stalled_by: str = ""  # what keeps it from going on, other than its pods
    is_stuck: bool = False  # and no deadline will end that
    stopped_by: str = ""  # why its whole roll has stopped
    blocked_by: str = ""  # what keeps it from beginning, if that should pass and nothing else reports it
    is_held: bool = False  # it is due, and waits for more than its turn
    is_asked_for: bool = True  # by any trigger

    @property
    def begins(self) -> bool:
        return self.action is not None and self.action.begins
