"""A cold start on no Nodes, 5,000 and 50,000, all on the stand-in API server."""

from benchmarks.bench import FLEET, Bench
from benchmarks.cloud import Cloud
from benchmarks.contender import TAGGING, run_daemon
from benchmarks.figures import Figure, Target, growth
from benchmarks.procfs import cpu_seconds, peak_mib
from benchmarks.rows.start import Cost, cost_of_tagging
from benchmarks.stand_in import NodeList, stand_in_api_server

FACTOR = 10
SETTINGS = {**TAGGING, "leaderElection": {"enabled": False}}
_MEASURES = (("time", "s"), ("EC2 calls", "count"), ("peak RSS", "MiB"), ("CPU", "s"))


def tenfold(bench: Bench) -> list[Figure]:
    bench.close()  # an idle API server would only take CPU
    sizes = (0, bench.scaled(FLEET), FACTOR * bench.scaled(FLEET))
    costs = [_cold_start(size) for size in sizes]
    figures = []
    for (measure, unit), values in zip(_MEASURES, zip(*costs, strict=True), strict=True):
        target = None if measure == "CPU" else Target("<=", FACTOR)
        figures.append(Figure(f"{measure}: growth above the empty process", growth(*values), target))
        figures += [
            Figure(f"{measure} with {size:,} Nodes, {unit}", value)
            for size, value in zip(sizes, values, strict=True)
        ]
    return figures


def _cold_start(size: int) -> Cost:
    with Cloud() as cloud:
        fleet = cloud.machines(size)
        with (
            stand_in_api_server(NodeList(fleet)) as kubeconfig,
            run_daemon(cloud, kubeconfig, SETTINGS) as daemon,
        ):
            if fleet:
                return cost_of_tagging(daemon, cloud, fleet)
            seconds = daemon.wait_until_synced() - daemon.started
            daemon.wait_until_idle()
            return Cost(seconds, cloud.count(), peak_mib(daemon.pid), cpu_seconds(daemon.pid))
