"""The cold start with five rules, against the one with static tags on the same Nodes."""

from typing import NamedTuple

from benchmarks.bench import FLEET, Bench
from benchmarks.cloud import CLUSTER, LAUNCH_TAGS
from benchmarks.contender import OLD, Settings, require
from benchmarks.figures import Figure, Target
from benchmarks.nodes import ZONE, Machine, node
from benchmarks.rows.start import Cost, cost_of_writing, tag_from_cold
from benchmarks.stage import NODES, Stage, in_parallel
from benchmarks.teams import COST_CENTERS, TEAMS

POOL, GPU = "karpenter.sh/nodepool", "karpenter.k8s.aws/instance-gpu-count"
RULES = [
    {"tags": {"Team": {"from": ["{label:team}", "{label:owner}"], "case": "lower", "default": "shared"}}},
    {"tags": {"CostCenter": {"from": "{tag:Team}", "map": COST_CENTERS, "default": "9999"}}},
    {"tags": {"Pool": f"{{cluster}}/{{label:{POOL}}}"}},
    {"nodeSelector": GPU, "tags": {"Workload": "gpu"}},
    {"resources": ["instance"], "tags": {"Name": "{cluster}-{tag:Team}-{zone}"}},
]
SETTINGS: Settings = {**OLD, "clusterName": CLUSTER, "tagging": {"rules": RULES}}


class Pool(NamedTuple):
    name: str
    team: str = ""
    has_gpus: bool = False


POOLS = [
    *(Pool(team, team) for team in TEAMS),
    *(Pool(f"{team}-gpu", team, has_gpus=True) for team in TEAMS[:4]),
    Pool("system"),
]


def five_rules(bench: Bench) -> list[Figure]:
    stage = labelled_stage(bench)
    # A machine's speed drifts, so the rules run between two starts with static tags.
    before, first, second, after = (
        run(stage) for run in (tag_from_cold, _with_rules, _with_rules, tag_from_cold)
    )
    ruled, static = (first.seconds + second.seconds) / 2, (before.seconds + after.seconds) / 2
    tag_sets = {frozenset(_expected(number).items()) for number in range(len(stage.fleet))}
    return [
        Figure("time, as a multiple of that with static tags", ruled / static, Target("<=", 1.15)),
        Figure("rules: until the last is tagged, s", ruled),
        Figure("static tags: until the last is tagged, s", static),
        Figure("rules: CPU, s", (first.cpu_seconds + second.cpu_seconds) / 2),
        Figure("static tags: CPU, s", (before.cpu_seconds + after.cpu_seconds) / 2),
        Figure("rules: EC2 calls", max(first.calls, second.calls)),
        Figure("rules: peak RSS, MiB", max(first.mib, second.mib)),
        Figure("distinct sets of tags", len(tag_sets)),
    ]


def labelled_stage(bench: Bench) -> Stage:
    stage = bench.stage("rules", 0)

    def register(numbered: tuple[int, Machine]) -> None:
        number, machine = numbered
        body = node(machine)
        body["metadata"]["labels"] |= _labels(number)
        stage.cluster.request("POST", NODES, body)

    if not stage.fleet:
        stage.fleet = stage.cloud.machines(bench.scaled(FLEET))
        in_parallel(register, enumerate(stage.fleet))
    return stage


def _with_rules(stage: Stage) -> Cost:
    stage.cloud.untag(stage.fleet)
    with stage.daemon(SETTINGS) as daemon:
        cost = cost_of_writing(daemon, stage.cloud, stage.fleet)
    for number, machine in enumerate(stage.fleet):
        tags = stage.cloud.unmarked_tags(machine.instance_id)
        require(tags == LAUNCH_TAGS | _expected(number), f"{machine.instance_id} has the wrong tags")
    return cost


def _labels(number: int) -> dict[str, str]:
    turn, place = divmod(number, len(POOLS))
    pool = POOLS[place]
    spellings = [{"team": pool.team}, {"team": pool.team.title()}, {"team": "", "owner": pool.team}]
    return {POOL: pool.name, **spellings[turn % len(spellings)], **({GPU: "1"} if pool.has_gpus else {})}


def _expected(number: int) -> dict[str, str]:
    pool = POOLS[number % len(POOLS)]
    team = pool.team or "shared"
    return {
        "Team": team,
        "CostCenter": COST_CENTERS.get(team, "9999"),
        "Pool": f"{CLUSTER}/{pool.name}",
        # A value made from a default leaves the launch template's.
        "Name": f"{CLUSTER}-{team}-{ZONE}" if pool.team else LAUNCH_TAGS["Name"],
        **({"Workload": "gpu"} if pool.has_gpus else {}),
    }
