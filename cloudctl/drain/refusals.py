"""Says why an eviction was refused."""

import re
import threading
from contextlib import suppress

from cloudctl.drain.progress import Refusal
from cloudctl.kube.budgets import budgets_in
from cloudctl.kube.pods import PodApi
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import ApiError
from cloudctl.model.pod import Pod
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.gate import closed_gate

# The API server names the budget, and tells of a pod with two, only in its message.
_BUDGET = re.compile(r"The disruption budget (\S+) ")
_TWO_BUDGETS = "more than one PodDisruptionBudget"
# All pods of a budget share one look at why it is shut, for this long.
KEPT_FOR = 14.0


class Refusals:
    def __init__(self, transport: Transport, clock: Clock) -> None:
        self._transport = transport
        self._clock = clock
        self._lock = threading.Lock()
        self._causes: dict[tuple[str, str], tuple[str, float]] = {}  # by budget, each with its time

    def of(self, pod: Pod, error: ApiError) -> Refusal:
        """A budget answers 429, and two budgets on one pod a lasting 500."""
        if budget := _BUDGET.search(str(error)):
            # Its count of healthy pods keeps changing, so only its name is kept.
            cause = self._cause(pod.namespace, budget[1])
            return Refusal(f"the disruption budget {budget[1]} does not allow it{cause}", by_budget=True)
        return Refusal(str(error)[:300], by_budget=_TWO_BUDGETS in str(error))

    def forget(self) -> None:
        with self._lock:
            self._causes.clear()

    def _cause(self, namespace: str, name: str) -> str:
        now = self._clock.monotonic()
        with self._lock:
            cause, read_at = self._causes.get((namespace, name), ("", now - KEPT_FOR))
            if now < read_at + KEPT_FOR:
                return cause
            self._causes[namespace, name] = cause, now
        with suppress(ApiError):
            cause = self._read_cause(namespace, name)
        with self._lock:
            self._causes[namespace, name] = cause, now
        return cause

    def _read_cause(self, namespace: str, name: str) -> str:
        """A budget is often shut only because an evicted pod's successor has nowhere to go."""
        pending = [pod for pod in PodApi(self._transport, closed_gate).pending(namespace) if pod.trouble]
        for budget in budgets_in(self._transport, namespace) if pending else ():
            if budget.name == name and (stuck := min(filter(budget.covers, pending), key=str, default=None)):
                return f", since pod {stuck} is Pending: {stuck.trouble}"
        return ""
