"""What still differs from the state that the daemons must reach."""

from collections.abc import Iterator, Mapping

from benchmarks.chaos import settings
from benchmarks.chaos.ledger import Ledger, Machine
from benchmarks.support.ec2 import ScratchEc2
from cloudctl.sandbox.cluster import Object


def unsettled(ledger: Ledger, ec2: ScratchEc2, nodes: Mapping[str, Object]) -> list[str]:
    problems: list[str] = []
    claims = {machine.instance: machine for machine in ledger.machines.values() if machine.registered}
    with ec2.lock:
        for machine in ledger.machines.values():
            node = nodes.get(machine.node)
            if machine.instance in ledger.died_at:
                problems += [f"Node {machine.node} outlives its instance"] if node else []
            elif ledger.must_retire(machine.instance):
                problems.append(f"{machine.instance} was asked to retire, and is not terminated")
            else:
                problems += _tags(ledger, ec2, machine.instance, claims.get(machine.instance))
                if node:
                    problems += (f"Node {machine.node} {each}" for each in _node(ec2, machine, node))
    return problems


def queue_problems(leaders: int, depth: float) -> list[str]:
    problems = [] if leaders == 1 else [f"{leaders} daemons lead"]
    return [*problems, f"workqueue_depth is {depth:g}"] if depth else problems


def _tags(ledger: Ledger, ec2: ScratchEc2, instance: str, claimant: Machine | None) -> Iterator[str]:
    everywhere = dict(ledger.static_tags) if claimant else {}
    if claimant and claimant.pool:
        everywhere[settings.POOL_TAG] = claimant.pool
    facts, of_instance = ec2.describe(instance), {}
    if claimant:
        tier = everywhere[settings.TIER_TAG] = "front" if claimant.pool == "web" else "back"
        of_instance[settings.PLACE_TAG] = f"{settings.NAME}-{facts['zone']}-{tier}"
    for resource in (instance, *facts["volumes"], *facts["interfaces"]):
        wanted = everywhere | (of_instance if resource == instance else {})
        tags = ec2.tags(resource)
        ours = {key: value for key, value in tags.items() if key in ledger.ever_wanted}
        if ours != wanted:
            yield f"{resource} of {instance} has {ours}, and should have {wanted}"
        if (ledger.marker_key in tags) != bool(wanted):
            yield f"{resource} of {instance} {'lacks' if wanted else 'still has'} the marker"


def _node(ec2: ScratchEc2, machine: Machine, node: Object) -> Iterator[str]:
    facts, spec = ec2.describe(machine.instance), node["spec"]
    labels = node["metadata"].get("labels", {})
    taints = {taint["key"] for taint in spec.get("taints", ())}
    off_taints = {settings.SHUTDOWN, settings.OUT_OF_SERVICE}
    if facts["state"] == "stopped" and not off_taints <= taints:
        yield f"is stopped, and lacks the taints {sorted(off_taints - taints)}"
    if machine.ready == "True" and off_taints & taints:
        yield f"is Ready, and has the taints {sorted(off_taints & taints)}"
    if labels.get(settings.RACK_LABEL) != ec2.tags(machine.instance).get(settings.RACK_TAG):
        yield f"has the wrong {settings.RACK_LABEL} label"
    if spec.get("unschedulable") or settings.RETIREMENT_RECORD in node["metadata"].get("annotations", {}):
        yield "is not to be retired, and has a cordon or a retirement record"
    if machine.needs_initializing and not (
        settings.UNINITIALIZED not in taints
        and spec.get("providerID") == ec2.provider_id(machine.instance)
        and labels.get("topology.kubernetes.io/zone") == facts["zone"]
        and {"type": "InternalIP", "address": facts["private_ip"]} in node["status"].get("addresses", ())
    ):
        yield "is not initialized"
