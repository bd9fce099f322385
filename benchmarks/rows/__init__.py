"""The rows, in an order that lets neighbours share a stage."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Target
from benchmarks.rows import (
    all_on,
    coverage,
    drains,
    groups,
    growth,
    join,
    largest,
    lifecycle,
    new_node,
    notices,
    rest,
    rules,
    slow_ec2,
    start,
    tables,
    unregistered,
    upstream_tagging,
    volumes,
)
from benchmarks.rows.release import beside_release


class Row(NamedTuple):
    title: str
    run: Callable[[Bench], list[Figure]]
    note: str = ""
    needs_upstream: bool = False


ROWS = {
    "cold": Row(
        "Cold start, 5,000 untagged Nodes",
        beside_release(
            start.cold_start, "until the last is tagged, s", "EC2 calls", "peak RSS, MiB", "CPU, s"
        ),
        "12.25 s is 1/40 of 490 s, which is computed from EC2's limit for a tagger with one call each. "
        "cloud-provider-aws makes one call each by default, but can batch.",
    ),
    "restart": Row("Restart on the same, all tagged", start.restart),
    "rest": Row(
        "5,000 Nodes at rest, and a standby",
        beside_release(
            rest.rest, "CPU with audits, % of a core", "one audit: EC2 calls", "peak RSS after an audit, MiB"
        ),
    ),
    "unregistered": Row(
        "The search for instances with no Node, among 5,000 Nodes at rest",
        unregistered.at_rest,
        "A scan's CPU is what the daemon uses beyond one without the controller, spread over a minute.",
    ),
    "one-notice": Row("One Spot notice at a time, among 5,000 Nodes", notices.one_notice),
    "plan": Row("cloudctl plan on 5,000 untagged Nodes", start.plan),
    "new-node": Row(f"New Nodes among 5,000, {new_node.JOINS_PER_SECOND} a second", new_node.new_node),
    "slow": Row(
        "Cold start, 5,000 untagged Nodes, on the slow EC2",
        slow_ec2.cold_start,
        "The target is relative to version 0.1.0, so it is judged only with --released, and is for that one.",
    ),
    # These two are the last on their stage, because they leave labels on the Nodes.
    "beside-upstream": Row(
        "Cold start, 5,000 untagged Nodes, beside cloud-provider-aws",
        upstream_tagging.beside_upstream,
        "The peer batches, with 50 workers and no API limit.",
        needs_upstream=True,
    ),
    "upstream-tagging": Row(
        "cloud-provider-aws on 5,000 untagged Nodes",
        upstream_tagging.upstream_tagging,
        "Batching is with 50 workers.",
        needs_upstream=True,
    ),
    "notices": Row(
        "500 Spot notices at once",
        notices.burst,
        "The target that is relative to the Node Termination Handler is judged only with --nth.",
    ),
    "notices-pods": Row("500 Spot notices at once, with 10 pods on each Node", notices.burst_with_pods),
    "many-warnings": Row(
        "500 Spot notices at once, with 10 pods on each Node, beside the release",
        beside_release(
            notices.burst_with_pods_alone,
            "cloudctl: until the last cordon, s",
            "cloudctl: until the last eviction, s",
            ratio=Target("<=", 1),
            shown=["cloudctl: peak RSS, MiB"],
        ),
        "The targets are relative to version 0.2.0, so they are judged only with --released.",
    ),
    "slow-webhook": Row(
        "Spot notices for eight Nodes of 30 pods, with an eviction webhook that hangs for 5 s",
        drains.slow_webhook,
    ),
    "spot-behind": Row("A Spot notice behind 4,000 pods of scale-ins", drains.spot_behind_scale_ins),
    "long-drains": Row(
        "50 Nodes that drain for a minute, among 20,000 pods",
        beside_release(
            drains.long_drains,
            drains.POD_READS,
            ratio=Target("<=", 0.1),
            shown=["evictions", "all requests for pods", "peak RSS, MiB"],
        ),
        "The target for reads is relative to version 0.2.0, so it is judged only with --released. "
        "Each pod needs one eviction, so those are counted apart.",
    ),
    "roll": Row(
        "An outdated pool of 41 Nodes, ten at a time, with boots of 15 s",
        groups.roll,
        "The first Node goes alone, so it needs five boots. The time counts from the daemon's list of Nodes.",
    ),
    "scan": Row("A scan of 5,000 Nodes in 200 groups, when nothing has changed", groups.scan),
    "fleet": Row("cloudctl fleet on the same", groups.fleet),
    # It is the last on its stage, because it leaves tags and volumes.
    "all-on": Row("The same at rest for ten minutes, with every controller and trigger on", all_on.at_rest),
    "rules": Row("Cold start, 5,000 untagged Nodes, with five rules", rules.five_rules),
    "tables": Row(
        "Cold start, 5,000 untagged Nodes, with a table of 5,000 rows",
        tables.large_table,
        "Both configs are JSON, as the chart writes a large one, and go through the same parser.",
    ),
    "volumes": Row(
        "Cold start, 10,000 untagged volumes in 100 Namespaces of 20 teams",
        volumes.cold_start,
        "19.8 s is 1/50 of 990 s, which is computed from EC2's limit for a tagger with one call each.",
    ),
    "namespace": Row("A Namespace with 1,000 of those volumes changes team", volumes.change_of_team),
    "coverage": Row(
        "cloudctl coverage --require on 5,000 Nodes and 10,000 volumes",
        coverage.required,
        "The Nodes' root volumes and interfaces come on top. All lack both keys, and the output is JSON.",
    ),
    "lifecycle": Row(
        "150 terminated and 150 stopped among 1,000 Nodes",
        beside_release(
            lifecycle.lifecycle,
            "cloudctl: until done, s",
            "cloudctl: EC2 calls",
            "cloudctl: EC2 calls a minute at rest",
            "cloudctl: peak RSS, MiB",
        ),
        "The targets are relative to the peer, so they are judged only with --peer.",
    ),
    "upstream-lifecycle": Row(
        "cloud-provider-aws on 150 terminated and 150 stopped among 1,000 Nodes",
        lifecycle.upstream_lifecycle,
        needs_upstream=True,
    ),
    "not-ready": Row("2,000 Nodes that are not Ready, on the slow EC2", slow_ec2.not_ready),
    "join": Row("1,000 uninitialized Nodes at once", join.join),
    "growth": Row("50,000 Nodes against 5,000, on a stand-in API server", growth.tenfold),
    "largest": Row("100,000 Nodes with a busy watch, on a stand-in API server", largest.largest),
}
