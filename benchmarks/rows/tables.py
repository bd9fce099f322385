"""The cold start with a table of 5,000 rows, against the one with the same values from a map of 25."""

from benchmarks.bench import Bench
from benchmarks.cloud import LAUNCH_TAGS
from benchmarks.contender import OLD, Settings, require
from benchmarks.figures import Figure, Target
from benchmarks.rows.rules import POOL, POOLS, labelled_stage
from benchmarks.rows.start import Cost, cost_of_writing
from benchmarks.stage import Stage

ROWS = 5000
CENTRES = {pool.name: f"{number:04}" for number, pool in enumerate(POOLS)}


def large_table(bench: Bench) -> list[Figure]:
    stage = labelled_stage(bench)
    from_map = _settings({"map": CENTRES})
    from_table = _settings({"lookup": {"table": "pools", "column": "Cost centre"}}, tables={"pools": _rows()})
    # A machine's speed drifts, so the table runs between two starts with the map.
    before, first, second, after = (
        _cold_start(stage, each) for each in (from_map, from_table, from_table, from_map)
    )
    tabled, mapped = (first.seconds + second.seconds) / 2, (before.seconds + after.seconds) / 2
    return [
        Figure("time beyond that with the map, s", tabled - mapped, Target("<=", 2)),
        Figure("table: until the last is tagged, s", tabled),
        Figure("map: until the last is tagged, s", mapped),
        Figure("table: EC2 calls", max(first.calls, second.calls)),
        Figure("table: peak RSS, MiB", max(first.mib, second.mib)),
        Figure("map: peak RSS, MiB", max(before.mib, after.mib)),
    ]


def _settings(step: Settings, **top: object) -> Settings:
    rule = {"tags": {"CostCenter": {"from": f"{{label:{POOL}}}", **step}}}
    return {**OLD, "tagging": {"rules": [rule]}, **top}


def _rows() -> dict[str, dict[str, str]]:
    """Five columns beside the key. The table keeps its size at any scale."""
    centres = {f"other-{number:04}": f"{number:04}" for number in range(len(CENTRES), ROWS)} | CENTRES
    return {
        key: {
            "Cost centre": centre,
            "Owner": f"owner-{centre}@example.com",
            "Department": f"Department {centre[-2:]}",
            "Product": f"product-{centre}",
            "Budget": f"B-{centre}",
        }
        for key, centre in centres.items()
    }


def _cold_start(stage: Stage, settings: Settings) -> Cost:
    stage.cloud.untag(stage.fleet)
    with stage.daemon(settings) as daemon:
        cost = cost_of_writing(daemon, stage.cloud, stage.fleet)
    for number, machine in enumerate(stage.fleet):
        expected = LAUNCH_TAGS | {"CostCenter": CENTRES[POOLS[number % len(POOLS)].name]}
        tags = stage.cloud.unmarked_tags(machine.instance_id)
        require(tags == expected, f"{machine.instance_id} has the wrong tags")
    return cost
