"""What still differs from the state that the daemons must reach."""

from collections.abc import Iterator, Mapping

from benchmarks.chaos import settings
from benchmarks.chaos.ledger import Ledger, Machine
from benchmarks.chaos.settings import Profile
from benchmarks.support.ec2 import ScratchEc2
from cloudctl.sandbox.cluster import Object


def unsettled(ledger: Ledger, ec2: ScratchEc2, nodes: Mapping[str, Object]) -> list[str]:
    problems: list[str] = []
    ours = [machine for machine in ledger.machines.values() if machine.provider != "second account"]
    claims = {each.instance: each for each in ours if each.registered and each.provider == "aws"}
    with ec2.lock:
        for machine in ours:
            node = nodes.get(machine.node)
            if machine.instance in ledger.died_at:
                problems += [f"Node {machine.node} outlives its instance"] if node else []
            elif ledger.must_retire(machine.instance):
                problems.append(f"{machine.instance} was asked to retire, and is not terminated")
            else:
                claimant = claims.get(machine.instance)
                # By default an instance keeps its tags when its Node goes.
                if claimant or machine.provider == "k3s" or not ledger.profile.is_least:
                    problems += _tags(ledger, ec2, machine.instance, claimant)
                if node:
                    problems += (
                        f"Node {machine.node} {each}" for each in _node(ledger.profile, ec2, machine, node)
                    )
    return problems


def queue_problems(leaders: int, depth: float) -> list[str]:
    problems = [] if leaders == 1 else [f"{leaders} daemons lead"]
    return [*problems, f"workqueue_depth is {depth:g}"] if depth else problems


def _tags(ledger: Ledger, ec2: ScratchEc2, instance: str, claimant: Machine | None) -> Iterator[str]:
    facts, is_least = ec2.describe(instance), ledger.profile.is_least
    everywhere = ledger.static_tags | {settings.OWNER_TAG: settings.DEFAULT_OWNER} if claimant else {}
    of_instance = {}
    if claimant and not is_least:
        everywhere |= {settings.POOL_TAG: claimant.pool} if claimant.pool else {}
        tier = everywhere[settings.TIER_TAG] = "front" if claimant.pool == "web" else "back"
        of_instance[settings.PLACE_TAG] = f"{settings.CLUSTER}-{facts['zone']}-{tier}"
    for resource in (instance, *facts["volumes"], *facts["interfaces"]):
        wanted = everywhere | of_instance if resource == instance else {} if is_least else dict(everywhere)
        is_marked = bool(wanted)
        wanted |= {settings.OWNER_TAG: owner} if (owner := ledger.owner_of(resource)) else {}
        tags = ec2.tags(resource)
        ours = {key: value for key, value in tags.items() if key in ledger.ever_wanted}
        if ours != wanted:
            yield f"{resource} of {instance} has {ours}, and should have {wanted}"
        if (ledger.marker_key in tags) != is_marked:
            yield f"{resource} of {instance} {'lacks' if is_marked else 'still has'} the marker"


def _node(profile: Profile, ec2: ScratchEc2, machine: Machine, node: Object) -> Iterator[str]:
    facts, spec = ec2.describe(machine.instance), node["spec"]
    labels = node["metadata"].get("labels", {})
    taints = {taint["key"] for taint in spec.get("taints", ())}
    off_taints = {settings.SHUTDOWN} if profile.is_least else {settings.SHUTDOWN, settings.OUT_OF_SERVICE}
    if facts["state"] == "stopped" and not off_taints <= taints:
        yield f"is stopped, and lacks the taints {sorted(off_taints - taints)}"
    if machine.ready == "True" and off_taints & taints:
        yield f"is Ready, and has the taints {sorted(off_taints & taints)}"
    rack = None if profile.is_least else ec2.tags(machine.instance).get(settings.RACK_TAG)
    if labels.get(settings.RACK_LABEL) != rack:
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
