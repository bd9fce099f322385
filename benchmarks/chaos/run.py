"""One seed: start the servers and daemons, play the schedule, stop the faults and wait for convergence."""

import json
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from benchmarks.chaos import access, checker, settings, soak
from benchmarks.chaos.checker import Violation
from benchmarks.chaos.cloud import Cloud
from benchmarks.chaos.commands import Commands, Withdrawals
from benchmarks.chaos.convergence import queue_problems, unsettled
from benchmarks.chaos.disks import Disks
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.ledger import Ledger, Timeline
from benchmarks.chaos.mirror import Mirror
from benchmarks.chaos.notices import Notices
from benchmarks.chaos.observer import Observer
from benchmarks.chaos.outbox import Outbox
from benchmarks.chaos.pauses import Pauses
from benchmarks.chaos.pods import PODS, Pods
from benchmarks.chaos.pools import Pools
from benchmarks.chaos.protected import ProtectedPods
from benchmarks.chaos.replicas import ConfigFile, Replica
from benchmarks.chaos.report import Result
from benchmarks.chaos.scenarios import Scenarios
from benchmarks.chaos.schedule import ANCHORS, OPENING, OUTAGE_SLOTS, ROUND, Step, length_of, make_schedule
from benchmarks.chaos.spares import Spares
from benchmarks.chaos.standstills import Receiver, Standstills, standing_still
from benchmarks.support.audit import AuditedControlPlane
from benchmarks.support.cluster import ScratchCluster
from benchmarks.support.etcd import Etcd
from benchmarks.support.proxy import TcpProxy
from benchmarks.support.webhook import Webhook
from cloudctl.sandbox.cluster import ClusterError
from cloudctl.sandbox.daemon_process import DaemonProcess, wait_for

# An eviction that a killed API server leaves half done blocks its budget for two minutes.
CONVERGENCE_LIMIT = 180.0
# That counts only the time for which a daemon leads, and this counts all.
LONGEST_CONVERGENCE = 600.0
LONGEST_SCENARIOS = 1200.0
STEADY_AFTER = 3.0
SAMPLE_PERIOD = 20.0
TREND_PERIOD = 300.0
LONGEST_HALT = 90.0
# Of the first Nodes and instances, so that no grace period shields them.
AGE = 3600.0
_LEASE = f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{settings.NAME}"


def run_seed(seed: int, seconds: float | None = None, soaking: bool = False) -> Result:
    profile = settings.profile_of(seed, soaking)
    seconds = seconds or length_of(profile)
    directory = Path(tempfile.mkdtemp(prefix=f"cloudctl-chaos-{seed}-"))
    started = time.monotonic()
    with ExitStack() as stack:
        if soaking:
            print(f"Every type's count is in {directory / 'samples.jsonl'}", flush=True)
        run = _Run(stack, directory, soaking, seed, profile)
        run.play(make_schedule(seed, seconds, soaking), seconds)
        settled_in = 0.0 if run.violations else run.converge()
        run.tally()
        if soaking:
            run.print_trends()
        if not run.violations:
            run.violations += checker.judge_exercise(run.timeline.counts, profile)
            run.violations += soak.judge_growth(run.samples) if soaking else ()
    timeline = run.timeline.lines()
    if run.violations:
        (directory / "timeline.txt").write_text("\n".join(timeline) + "\n")
    else:
        shutil.rmtree(directory)
    elapsed = time.monotonic() - started
    return Result(
        seed, profile.name, run.violations, run.timeline.counts, timeline, directory, elapsed, settled_in
    )


def _standing_depth(process: DaemonProcess) -> float:
    """Polled keys pass through the queues all the time, so a busy moment gets a second's patience."""
    deadline = time.monotonic() + 1
    while (depth := process.metric("workqueue_depth")) and time.monotonic() < deadline:
        time.sleep(0.05)
    return depth


class _Run:
    def __init__(
        self, stack: ExitStack, directory: Path, soaking: bool, seed: int, profile: settings.Profile
    ) -> None:
        self.violations: list[Violation] = []
        self.samples: list[soak.Sample] = []
        self.timeline = Timeline()
        self._stack, self._soaking = stack, soaking
        self._plane = stack.enter_context(AuditedControlPlane())
        self._cluster = ScratchCluster(self._plane)
        uid = self._cluster.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"]
        self._ledger = Ledger(checker.marker_key(uid), profile=profile)
        self._cloud = stack.enter_context(Cloud(self._ledger, self.timeline))
        self._outbox = stack.enter_context(Outbox())
        self._fleet = Fleet(self._cluster, self._cloud, self._ledger, self._outbox, self.timeline)
        self._pools = Pools(self._fleet, self._cloud, self._ledger, self.timeline)
        self._spares = Spares(self._fleet, self._ledger)
        self._disks = Disks(self._cluster, self._cloud, self._ledger, self._outbox)
        self._observer = Observer(self._plane, self._cloud, self._ledger, self.timeline)
        self._notices = Notices(self._cluster, self._cloud, self._ledger, self.timeline)
        self._nodes = stack.enter_context(
            Mirror(self._plane, "/api/v1/nodes", self._observer.on_nodes, self._notices.on_nodes)
        )
        pods = stack.enter_context(Mirror(self._plane, PODS, self._observer.on_pods))
        self._pods = stack.enter_context(Pods(self._plane, self._cloud, self._nodes, pods))
        self._scenarios = Scenarios(
            seed,
            self._pools,
            self._fleet,
            ProtectedPods(self._cluster, self._ledger, self._outbox),
            self._cloud,
            (self._nodes, pods),
            self._ledger,
            self.timeline,
            soaking,
        )
        self._webhook = stack.enter_context(Webhook(self._cluster))
        commands, receiver = (
            stack.enter_context(Commands(self._plane)),
            stack.enter_context(Receiver(self.timeline)),
        )
        self._withdrawals = Withdrawals(commands)
        self._standstills = Standstills(commands, receiver.problems, self._ledger, self.timeline)
        self._pauses = stack.enter_context(
            Pauses(self._plane, commands, self._ledger, self.timeline, self._holds_calls)
        )
        self._actions = (
            self._pools.actions | self._disks.actions | self._pauses.actions | self._notices.actions
        )
        config = partial(
            settings.daemon_config,
            queue_url=self._notices.queue.url,
            profile=self._ledger.profile,
            keeps_leader=soaking,
        )
        self._config = ConfigFile(directory / "config.yaml", self._ledger, config)
        token = access.admit_daemons(self._cluster)
        self._replicas = [
            Replica(name, self._plane, self._cloud, token, receiver.url, self._config.path, soaking)
            for name in "ab"
        ]
        # What waits for the API server has threads of its own, so that the schedule keeps time.
        self._restarter = stack.enter_context(ThreadPoolExecutor(1))
        self._restarts: list[Future[None]] = []
        self._lease_reader = stack.enter_context(ThreadPoolExecutor(1))
        self._silent_until: dict[TcpProxy, float] = {}
        self._holder = ""
        self._renewal = ""
        self._renewed_at = 0.0
        self._played = 0.0
        self._resumed_at = 0.0
        self._unsteady_at = self._observed_at = time.monotonic()

    def play(self, schedule: list[Step], seconds: float) -> None:
        steps = deque(schedule)
        self._pools.fill()
        self._fleet.join_from_second_account()
        if self._soaking:
            soak.fill_history(self._cluster)
            soak.fill_paused_times(self._cluster)
        self._pods.deploy()
        wait_for(lambda: not self._pods.unsettled(), "the first pods", timeout=120)
        wait_for(self._have_members_joined, "the groups' Nodes")
        while steps[0].at < OPENING:
            self._apply(steps.popleft())
        wait_for(self._outbox.is_empty, "the first Nodes")
        self._backdate()
        for replica in self._replicas:
            self._stack.enter_context(replica)
        for replica in self._replicas:
            replica.process.wait_until_ready()
        wait_for(self._read_lease, "a leader")
        if self._soaking:
            soak.fill_departed_nodes(Etcd(self._plane), self._nodes)
            soak.fill_shared_values(self._cluster, self._ledger.machines[ANCHORS[0]].node)
        while steps[0].at < 0:
            self._apply(steps.popleft())
        if seconds >= ROUND:  # they take minutes, which a shorter run is not meant to
            self._scenarios.start()
            # The opening asks for more Nodes than there are slots. The checker reports if those never fill.
            deadline = time.monotonic() + (0 if self._ledger.profile.is_least else 30)
            while (
                not self.timeline.counts[f"exercised: {checker.FULL_SLOTS}"] and time.monotonic() < deadline
            ):
                time.sleep(0.3)
                self._observe()

        self.timeline.origin, self._observed_at = time.time(), time.monotonic()
        chores: dict[Callable[[], object], float] = {self._observe: 0.5}
        chores[lambda: self._lease_reader.submit(self._read_lease)] = 0.5
        if self._soaking:
            chores[self._sample] = SAMPLE_PERIOD
            chores[self.print_trends] = TREND_PERIOD
        due = dict.fromkeys(chores, 0.0)
        last_turn, halted = time.monotonic(), 0.0
        while not self.violations:
            now = time.monotonic()
            self._played, last_turn = self._played + now - last_turn, now
            while steps and steps[0].at <= self._played:
                if self._must_wait(steps[0]) and halted < LONGEST_HALT:
                    halted += self._played - steps[0].at
                    self._played = steps[0].at
                    break
                halted = 0.0
                self._apply(steps.popleft())
            for proxy in [proxy for proxy, until in self._silent_until.items() if until <= time.time()]:
                self._resume(proxy)
            for chore, period in chores.items():
                if now >= due[chore]:
                    due[chore] = now + period
                    chore()
            if (time.time() - self.timeline.origin if self._soaking else self._played) >= seconds:
                return
            time.sleep(0.05)

    def _have_members_joined(self) -> bool:
        self.violations += self._pools.follow(self._nodes.items, has_pending_pods=False)
        return all(map(self._pools.is_whole, self._pools.groups))

    def _backdate(self) -> None:
        born = time.time() - AGE
        for node in self._cluster.nodes():
            self._cluster.backdate_node(node["metadata"]["name"], born)
        for machine in self._ledger.machines.values():
            if self._cloud.backend.exists(machine.instance):
                self._cloud.set_launch_time(machine.instance, born - 60)

    def _must_wait(self, step: Step) -> bool:
        """On a busy machine, one slow recovery would else shelter the daemons from all that follows."""
        if step.kind == "await_pause":
            return self._pauses.is_busy()
        if step.kind in (*OUTAGE_SLOTS, "resume"):
            return self._pauses.is_busy() or not self._is_led()
        return False

    def converge(self) -> float:
        """How long it took from the end of the last fault."""
        self._cloud.calm()
        for proxy in list(self._silent_until):
            self._resume(proxy)
        for restart in self._restarts:
            restart.result()
        self._pauses.calm()
        self._webhook.release()
        self._spares.calm()
        self._scenarios.calm()
        self.timeline.note("the faults stop")
        ledger, counts = self._ledger, self.timeline.counts
        counts["seconds of faults: in all"] = round(time.time() - self.timeline.origin)
        counts["seconds of faults: with a steady leader"] = round(ledger.time_led)
        counts["seconds of faults: with room for a retirement"] = round(ledger.time_with_free_slot)
        started = time.monotonic()
        while (awaited := self._scenarios.awaited()) and not self.violations:
            time.sleep(0.5)
            self._read_lease()
            self._observe()
            if time.monotonic() - started > LONGEST_SCENARIOS:
                self.violations.append(Violation(checker.CONVERGENCE, f"still waiting for {awaited}"))
        ended, led_before, settled_looks = time.monotonic(), self._ledger.time_led, 0
        problems: list[Violation] = []
        # More than one look, since a late write could undo what the first one saw.
        while settled_looks < 3 and not self.violations:
            time.sleep(0.7)
            self._read_lease()
            self._observe()
            earlier, problems = problems, self._unsettled()
            if problems and problems != earlier:
                self.timeline.note(f"unsettled ({len(problems)}): {problems[0].detail}")
            settled_looks = 0 if problems else settled_looks + 1
            is_late = self._ledger.time_led - led_before > CONVERGENCE_LIMIT
            if problems and (is_late or time.monotonic() - ended > LONGEST_CONVERGENCE):
                self.violations += problems
        self._observe()
        self.violations += checker.judge_tags(self._ledger, self._cloud)
        return time.monotonic() - started

    def _unsettled(self) -> list[Violation]:
        others = (Violation(checker.CONVERGENCE, each) for each in self._differences())
        return [*self._pools.unsettled(self._withdrawals.named), *others]

    def _differences(self) -> list[str]:
        if not self._outbox.is_empty():
            return ["the run's own writes have not reached the API server"]
        if self._pauses.is_busy():
            return ["the resume is not confirmed"]
        nodes = {node["metadata"]["name"]: node for node in self._cluster.nodes()}
        self.violations += checker.judge_nodes(self._ledger, nodes)
        problems = unsettled(self._ledger, self._cloud, nodes)
        if problems := [
            *problems,
            *self._disks.unsettled(),
            *self._spares.unsettled(),
            *self._scenarios.awaited(),
            *self._pods.unsettled(),
            *self._notices.unsettled(),
        ]:
            return problems
        processes = [replica.process for replica in self._replicas]
        leaders = sum(int(process.metric("leader_election_master_status")) for process in processes)
        return queue_problems(leaders, sum(map(_standing_depth, processes)))

    def _apply(self, step: Step) -> None:
        group, about = "faults", ""
        leader = next((each for each in self._replicas if each.holds(self._holder)), self._replicas[0])
        if self._fleet.handles(step):
            group = "churn"
            self._fleet.apply(step)
        elif step.kind in self._actions:
            group = "churn"
            self._actions[step.kind](step)
        elif step.kind == "await_pause":
            return
        elif step.kind == "skew_clock":
            name, seconds = step.detail.split()
            next(each for each in self._replicas if each.name == name).skew_clock(float(seconds))
        elif step.kind == "block_log":
            leader.block_log(step.seconds)
            about = f" (daemon {leader.name})"
        elif step.kind == "lie":
            instance = self._ledger.machines[step.machine].instance
            if not self._cloud.may_deny(instance):
                return
            self._cloud.deny(instance, step.seconds)
        elif step.kind == "slow_webhook":
            self._webhook.hang_evictions(seconds=step.seconds)
        elif step.kind == "edit_config":
            self._config.edit()
            about = f" (tags {self._ledger.static_tags})"
        elif step.kind == "kill":
            leader.kill_and_restart()
            about = f" (daemon {leader.name})"
        elif step.kind == "restart_api":
            self._restarts.append(self._restarter.submit(self._restart_api, step.seconds))
        elif step.kind in ("silence_api", "silence_ec2"):
            proxy = leader.api_proxy if step.kind == "silence_api" else leader.ec2_proxy
            proxy.go_silent()
            self._silent_until[proxy] = max(self._silent_until.get(proxy, 0), time.time() + step.seconds)
            about = f" (daemon {leader.name})"
        else:
            self._cloud.afflict(step)
        if machine := self._ledger.machines.get(step.machine):
            about = f" ({machine.node}, {machine.instance})"
        self.timeline.note(f"{step}{about}")
        self.timeline.count(f"{group}: {step.kind}")
        if step.kind in ("terminate", "stop", "retire", "edit_config") and self._pauses.is_judging():
            self.timeline.count("exercised: temptations while paused")

    def _holds_calls(self) -> bool:
        return bool(self._silent_until) or time.monotonic() < self._resumed_at + 2

    def _resume(self, proxy: TcpProxy) -> None:
        self._resumed_at = time.monotonic()
        del self._silent_until[proxy]
        proxy.resume()

    def _restart_api(self, down_for: float) -> None:
        access.restart_api_server(self._plane, self._cluster, down_for)
        self.timeline.note("the API server is back")

    def _is_led(self) -> bool:
        is_renewed = time.monotonic() - self._renewed_at < 2 * self._ledger.profile.renewal_period
        return is_renewed and all(each.done() for each in self._restarts)

    def _read_lease(self) -> str:
        with suppress(ClusterError):
            lease = self._cluster.request("GET", _LEASE)["spec"]
            holder = lease.get("holderIdentity")
            if holder and lease.get("renewTime") != self._renewal:
                self._renewal, self._renewed_at = lease.get("renewTime"), time.monotonic()
            if holder and holder != self._holder:
                self.timeline.note(f"the Lease is held by {holder}")
                if self._holder:
                    self.timeline.count("daemons: leader changes")
                self._holder = holder
        return self._holder

    def _count_time_led(self) -> None:
        now = time.monotonic()
        if not self._is_led():
            self._unsteady_at = now
        elif now > self._unsteady_at + STEADY_AFTER:
            ledger, passed = self._ledger, now - self._observed_at
            ledger.time_led += passed
            if not (self._pauses.may_hold() or self._cloud.is_wrong_account()):
                ledger.time_at_work += passed
                ledger.time_with_free_slot += passed * self._observer.could_begin()
        self._observed_at = now

    def _observe(self) -> None:
        self._count_time_led()
        self.violations += self._pools.follow(self._nodes.items, self._pods.lack_room())
        self.violations += self._notices.follow()
        self._fleet.follow_terminations()
        self._spares.follow()
        self._withdrawals.follow(self._pools.returned(), time.monotonic())
        standing = standing_still(self._ledger, self._nodes.items, self._cloud.member_states())
        self.violations += (*self._standstills.follow(standing), *self._scenarios.follow())
        self.violations += (*self._observer.look(), *self._pauses.violations)
        for replica in self._replicas:
            if not replica.process.running:
                self.violations.append(Violation(checker.STAYS_UP, f"daemon {replica.name} has exited"))

    def _sample(self) -> None:
        at, term = time.time() - self.timeline.origin, self.timeline.counts["daemons: leader changes"]
        for replica in self._replicas:
            if replica.process.running and (objects := replica.take_census()):
                role = "leader" if replica.holds(self._holder) else "standby"
                self.samples.append(
                    soak.take_sample(at, replica.name, role, term, replica.process.pid, objects)
                )
                print(self.samples[-1], flush=True)
                with self._config.path.with_name("samples.jsonl").open("a") as file:
                    print(json.dumps(self.samples[-1]._asdict()), file=file)

    def print_trends(self) -> None:
        for line in soak.describe(self.samples):
            print(line, flush=True)

    def tally(self) -> None:
        counts, ledger = self.timeline.counts, self._ledger
        counts["daemons: terminations"] = len(ledger.asked_at.keys() & ledger.died_at.keys())
        counts["exercised: repairs"] = len(ledger.repairs & ledger.died_at.keys())
        counts["exercised: evictions that a webhook held"] = self._webhook.held
        moves = [each.action for each in self._cloud.autoscaling.activities]
        counts["exercised: entries into Standby"] = moves.count("EnterStandby")
        counts["exercised: exits from Standby"] = moves.count("ExitStandby")
        for call in self._cloud.calls:
            counts[f"EC2 answers: {call.error or 'ok'}"] += 1
        counts["daemons: tag writes"] = self._cloud.count("CreateTags", "DeleteTags")
        counts["daemons: tracebacks"] = sum(
            life.output().count("Traceback") for replica in self._replicas for life in replica.lives
        )
