"""The instance is put in Standby, so its group launches another. The Node serves until that is usable."""

from cloudctl.controllers.retirement.blockers import Reach, first_block
from cloudctl.controllers.retirement.condition import REPLACING
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.matching import IN_SERVICE
from cloudctl.controllers.retirement.phases import draining
from cloudctl.controllers.retirement.step import DRAIN, ENTER_STANDBY, WITHDRAW, Step
from cloudctl.controllers.retirement.surge import IN_STANDBY, is_call_in_doubt, why_not_wait
from cloudctl.controllers.retirement.triggers.trigger import Trigger


def plan(it: Retirement, trigger: Trigger | None) -> Step | None:
    if not (trigger and it.operation and it.operation.step == "Replacing"):
        return None

    def waiting(why: str, protected_by: str = "") -> Step:
        reason = f"{trigger.why}; {why}"
        return Step(reason, trigger.condition(REPLACING, reason), protected_by=protected_by)

    wait = it.wait
    if wait and wait.is_dropped:
        return Step("its group launches no replacement", None, WITHDRAW)
    if block := first_block(it, trigger, [Reach.EVERY_STEP]):
        return waiting(f"it stands still, because {block.why}")
    if not (
        wait and wait.is_surge and it.group and it.member and it.member.state in (IN_SERVICE, *IN_STANDBY)
    ):
        why: str | None = "its group will not replace it first"
    elif wait.replacement:
        why = f"{wait.replacement} is usable"
    else:
        why = "an operator said to go on without its replacement" if wait.is_continued else why_not_wait(it)
    if why:
        if block := first_block(it, trigger, [Reach.THE_CORDON]):
            return waiting(f"it is not drained, because {block.why}", block.why)
        return draining.start(it, trigger, DRAIN, why)
    assert wait
    assert it.member
    if it.member.state in IN_STANDBY or is_call_in_doubt(wait, it.at.now):
        return waiting(it.awaited)
    launching = waiting(it.awaited)
    reason = (
        f"{it.instance_id} is put in Standby, so that Auto Scaling group {wait.roll} launches its replacement"
    )
    return Step(reason, launching.condition, ENTER_STANDBY)
