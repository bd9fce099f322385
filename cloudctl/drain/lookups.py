"""One-off reads for a drain."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from cloudctl.drain.policy import DrainPolicy
from cloudctl.drain.progress import DrainProgress
from cloudctl.drain.protection import Protection, claims_to_judge, protections
from cloudctl.drain.steps import DrainStage, DrainStep, next_step
from cloudctl.kube.budgets import budgets_in
from cloudctl.kube.pod_volumes import attachments_informer, volume_of_claim
from cloudctl.kube.pods import PodApi
from cloudctl.kube.transport import Transport
from cloudctl.model.node import Node
from cloudctl.model.pod import BoundVolume, Budget, Pod
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.gate import closed_gate


class NodeContents(NamedTuple):
    pods: list[Pod]
    volumes: Mapping[str, BoundVolume]
    protections: list[Protection]


class Lookups:
    """Each method makes calls, and may raise ApiError."""

    def __init__(self, transport: Transport, clock: Clock) -> None:
        self._transport = transport
        self._clock = clock
        self._pods = PodApi(transport, closed_gate)

    def volumes(self, node: Node, claims: Iterable[str]) -> dict[str, BoundVolume]:
        return {claim: volume_of_claim(self._transport, claim, node) for claim in claims}

    def budgets(self, namespaces: Iterable[str]) -> dict[str, tuple[Budget, ...]]:
        return {each: budgets_in(self._transport, each) for each in namespaces}

    def contents(self, node: Node, *, cached: bool = False, all_claims: bool = False) -> NodeContents:
        pods = self._pods.on_node(node.name, cached=cached)
        every = {claim for pod in pods if pod.is_movable for claim in pod.claims}
        volumes = self.volumes(node, every if all_claims else claims_to_judge(pods))
        return NodeContents(pods, volumes, protections(node, pods, volumes))

    def afresh(self, node: Node, progress: DrainProgress, policy: DrainPolicy) -> DrainProgress:
        """With an exact list of the pods, and with all else that the next step needs."""
        now = self._transport.server_now()
        progress = progress.with_pods(node, tuple(self._pods.on_node(node.name)), now)
        progress = replace(progress, is_confirmed=True, budgets={}, error="")
        while (more := self._more(node, progress, next_step(node, progress, policy, now))) != progress:
            progress = more
        return progress

    def _more(self, node: Node, progress: DrainProgress, step: DrainStep) -> DrainProgress:
        if step.stage is DrainStage.VOLUMES and progress.attachments is None:
            informer = attachments_informer(self._transport, self._clock)
            informer.relist()
            return replace(progress, attachments=tuple(informer.cache.in_group(node.name)))
        return replace(
            progress,
            volumes={**progress.volumes, **self.volumes(node, step.claims)},
            budgets=progress.budgets or self.budgets(step.namespaces),
        )
