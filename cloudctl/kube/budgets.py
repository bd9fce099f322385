"""Reads PodDisruptionBudgets."""

import msgspec

from cloudctl.kube.decoding import Wire, items
from cloudctl.kube.transport import Transport
from cloudctl.model.pod import Budget
from cloudctl.model.selector import Operator, Requirement, Selector

_OPERATORS: dict[str, Operator] = {"In": "in", "NotIn": "notin", "Exists": "exists", "DoesNotExist": "absent"}


class _LabelExpression(Wire):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class _LabelSelector(Wire):
    match_labels: dict[str, str] = {}  # noqa: RUF012
    match_expressions: tuple[_LabelExpression, ...] = ()

    def slim(self) -> Selector:
        labels = (Requirement(key, "in", (value,)) for key, value in self.match_labels.items())
        others = (
            Requirement(each.key, _OPERATORS[each.operator], each.values) for each in self.match_expressions
        )
        return Selector((*labels, *others))


class _BudgetMeta(Wire):
    name: str
    generation: int = 0


class _BudgetSpec(Wire):
    selector: _LabelSelector | None = None


class _BudgetStatus(Wire):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0


class _WireBudget(Wire):
    metadata: _BudgetMeta
    spec: _BudgetSpec = msgspec.field(default_factory=_BudgetSpec)
    status: _BudgetStatus = msgspec.field(default_factory=_BudgetStatus)

    def slim(self, namespace: str) -> Budget:
        """As for an eviction, a budget that its controller has yet to count allows nothing."""
        status, selector = self.status, self.spec.selector
        is_counted = status.observed_generation >= self.metadata.generation
        return Budget(
            namespace,
            self.metadata.name,
            selector.slim() if selector else None,
            status.disruptions_allowed if is_counted else 0,
            is_counted and status.current_healthy >= status.desired_healthy,
        )


def budgets_in(transport: Transport, namespace: str) -> tuple[Budget, ...]:
    path = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"
    return tuple(each.slim(namespace) for each in items(transport, path, _WireBudget))
