"""When to look at a key again, given its plan and what became of the writes. Pure."""

from cloudctl.model.errors import NotFound, OutOfCalls
from cloudctl.runtime.outcomes import retry_while_young
from cloudctl.runtime.worker import After, Done, Drop, Outcome, Postpone, Retry
from cloudctl.tags.plan import TagPlan
from cloudctl.tags.writer import WriteResults


def outcome_of(plan: TagPlan, results: WriteResults, drop_reason: str) -> Outcome:
    failures = [error for each in plan.resources if (error := results.failures.get(each.resource.id))]
    errors = (each for each in failures if not isinstance(each, NotFound | OutOfCalls))
    if error := plan.error or next(errors, None):
        return Retry(error)
    if any(isinstance(each, OutOfCalls) for each in failures):
        return Postpone()
    if plan.grace_left and (plan.verdict == "wait" or failures or plan.unseen):
        return retry_while_young(plan.grace_left)
    if plan.verdict == "drop" or (plan.owners and plan.key in results.failures):
        return Drop(drop_reason)
    # If EC2 refused a tag, the marker and the labels were planned on a wrong guess, so we plan again.
    return After(0.0) if any(each.resource.id in results.rejected for each in plan.resources) else Done()
