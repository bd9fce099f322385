"""Looks once at each Ready, old Node's instance, to find the foreign Nodes while they can still be told.

Once a kubelet is silent, a foreign Node looks like one whose instance is long gone. An instance that EC2 has
shown to any controller needs no look, so beside tagging this usually makes no call.
"""

import math
import threading
from collections.abc import Callable, Iterable, Mapping

import structlog

from cloudctl.aws.ec2 import MAX_FILTER_VALUES, Ec2
from cloudctl.aws.inventory import look_up
from cloudctl.aws.session import AwsSession
from cloudctl.controllers import foreign
from cloudctl.controllers.account_check import SAMPLE_SIZE
from cloudctl.controllers.lifecycle.plan import Sighting
from cloudctl.controllers.lifecycle.unmarked import Unmarked
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.errors import ApiError, CloudctlError
from cloudctl.model.instance import Instance, Missing, Unknown
from cloudctl.model.node import Node
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.model.provider_id import ProviderId
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.runtime.threads import chunks, heartbeat

log = structlog.get_logger(controller="lifecycle")

PERIOD = 1.0
# An instance is asked about again this long after "not found", and this long after an error.
AFTER_MISSING, AFTER_ERROR = 60.0, 10.0
LASTING_ERRORS = 3
# A new leader's first pass goes first, while the controllers have this many keys, but only for so long.
BACKLOG, LONGEST_WAIT = 100, 120.0
# The answers for this many are in memory at once.
CHUNK = 2000


class ForeignNodeScan:
    """By instance ID. The informer, the worker and every reader of EC2 share it with its timer."""

    def __init__(
        self,
        nodes: NodeCache,
        ec2: Ec2,
        aws: AwsSession,
        account: str,
        backlog: Callable[[], int],
        unmarked: Unmarked,
    ) -> None:
        self._nodes = nodes
        self._ec2 = ec2
        self._aws = aws
        self.account = account  # as of the last "not found"
        self._backlog = backlog
        self._unmarked = unmarked
        self._taking_over = threading.Lock()
        self._waits_until = self._saves_from = -math.inf
        self._lock = threading.Lock()
        self._shown: set[str] = set()  # since the last round
        # The instances that EC2 has not shown, each with the time to ask about it. The sets are subsets.
        self._due: dict[str, float] = {}
        self._foreign: set[str] = set()
        self._fell: set[str] = set()  # their Node stopped being Ready before its look
        self._doubted: set[str] = set()  # missing, but then so were all others
        self._taken_over: set[str] = set()  # their Nodes have yet to be woken
        self._failed: set[str] = set()  # their last look ended in an error
        self._errors, self._last_error = 0, ""
        ec2.on_shown(self._note_shown)

    def start(self, at: Snapshot) -> None:
        self._waits_until = at.monotonic + LONGEST_WAIT
        with self._lock:
            for node, named in at.scope.covered(self._nodes.all()):
                if at.only_about in (None, node.name):
                    self._expect(node, named, at)

    def take_over(self) -> None:
        """Learns of the foreign Nodes that an earlier leader could not mark. Raises as the store does."""
        with self._taking_over:
            instance_ids = self._unmarked.take_over()
            with self._lock:
                self._taken_over.update(each for each in instance_ids if each in self._due)
                self._foreign |= self._taken_over

    def on_change(self, old: Node | None, new: Node | None, at: Snapshot) -> None:
        before, after = (each and at.scope.instance_of(each) for each in (old, new))
        with self._lock:
            if isinstance(before, ProviderId) and before != after and not self._ours(before.instance_id, at):
                self._forget(before.instance_id)
            if not (new and isinstance(after, ProviderId)):
                return
            is_unseen, was_ready = after.instance_id in self._due, bool(old and old.is_ready)
            is_old = not new.grace_left(at.scope.grace_period, at.now)
            if before != after or (is_unseen and new.is_ready and not was_ready):
                self._expect(new, after, at)
            elif is_unseen and was_ready and not new.is_ready and is_old:
                self._fell.add(after.instance_id)
                self._due[after.instance_id] = at.now

    def sighting(self, instance_id: str) -> Sighting:
        with self._lock:
            if instance_id not in self._due or instance_id in self._shown:
                return "shown"
            if instance_id in self._foreign:
                return "foreign"
            return "awaited" if instance_id in self._fell else "none"

    def problems(self) -> list[Problem]:
        with self._lock:
            foreign_ids, doubted = list(self._foreign), len(self._doubted)
        problems = []
        if names := [node.name for each in foreign_ids for node in self._nodes.claiming(each)]:
            text = f"{foreign.describe(names, self.account)}. {foreign.FIX}"
            problems.append(Problem(ProblemKind.FOREIGN_NODES, text))
        if doubted:
            text = (
                f"EC2 knows no Node's instance, though {doubted:,} are Ready. Are account {self.account} and "
                f"region {self._aws.region} right? Check the credentials, aws.roleArn and aws.region"
            )
            problems.append(Problem(ProblemKind.WRONG_ACCOUNT, text))
        if self._errors >= LASTING_ERRORS:
            text = f"cannot look for foreign Nodes: {self._last_error}"
            problems.append(Problem(ProblemKind.KEEPS_FAILING, text, "foreign Nodes"))
        return problems

    def step(self, at: Snapshot) -> list[str]:
        """Asks what is due. Returns the names of the Nodes whose mark may have to change."""
        is_busy = at.monotonic < self._waits_until and self._backlog() >= BACKLOG
        if at.config.lifecycle.enabled and not at.is_preview:
            self._save_unmarked(at)
        news = self._take_news(at)
        if at.config.lifecycle.enabled and not is_busy:
            unmarked, marked = self._take_due(at)
            errors: list[ApiError] = []
            news += self._find_foreign(unmarked, errors, at)
            self._ask_again(marked, errors)
            if errors:
                self._failed = {*unmarked, *marked}
            if unmarked or marked or not (self._failed & self._due.keys()):
                self._note_errors(errors)
            news += self._take_news(at)
        return news

    def _save_unmarked(self, at: Snapshot) -> None:
        """It comes before the look, so a mark that is written at once needs no such note."""
        if at.monotonic < self._saves_from:
            return
        try:
            self.take_over()
            with self._lock:
                found = list(self._foreign)
            self._unmarked.save(
                [each for each in found if not all(map(foreign.is_marked, self._ours(each, at)))]
            )
        except CloudctlError:
            self._saves_from = at.monotonic + AFTER_ERROR  # the store reports it

    def _take_due(self, at: Snapshot) -> tuple[dict[str, str], list[str]]:
        """The instances to judge, with their zones, and those that are known to be foreign."""
        unmarked: dict[str, str] = {}
        marked = []
        with self._lock:
            for instance_id in [each for each, due in self._due.items() if due <= at.now]:
                ours = at.scope.covered(self._nodes.claiming(instance_id))
                self._due[instance_id] = at.now + AFTER_MISSING
                if instance_id in self._foreign:
                    marked.append(instance_id)
                elif ours and (instance_id in self._fell or any(node.is_ready for node, _ in ours)):
                    unmarked[instance_id] = ours[0][1].zone
                else:
                    self._due[instance_id] = math.inf  # until it turns Ready
                    self._doubted.discard(instance_id)
        return unmarked, marked

    def _find_foreign(self, zones: Mapping[str, str], errors: list[ApiError], at: Snapshot) -> list[str]:
        """The credentials can change at any time, so it takes a "not found" on each side of their check."""
        if not (missing := self._missing_among(zones, errors, at)):
            return []
        try:
            is_right_account = self._is_right_account(missing, at)
        except ApiError as error:
            self._retry(missing, errors, error, at)
            return []
        if is_right_account:
            missing = self._missing_among(missing, errors, at)
        with self._lock:
            if is_right_account:
                self._fell -= missing.keys()
            self._doubted -= missing.keys()
            (self._foreign if is_right_account else self._doubted).update(missing.keys() & self._due.keys())
        return [node.name for each in missing if is_right_account for node in self._ours(each, at)]

    def _missing_among(
        self, zones: Mapping[str, str], errors: list[ApiError], at: Snapshot
    ) -> dict[str, str]:
        missing = {}
        for chunk in chunks(zones, CHUNK):
            heartbeat()
            for each, answer in look_up(self._ec2, {each: zones[each] for each in chunk}).items():
                if isinstance(answer, Missing):
                    missing[each] = zones[each]
                elif isinstance(answer, Unknown):
                    self._retry([each], errors, answer.error, at)
        return missing

    def _is_right_account(self, missing: Mapping[str, str], at: Snapshot) -> bool:
        """One instance of the cluster shows that. Asking for a majority would fail where most are foreign."""
        self.account = self._aws.identity().account
        others = [
            named for _, named in at.scope.covered(self._nodes.all()) if named.instance_id not in missing
        ]
        others.sort(key=lambda named: self.sighting(named.instance_id) != "shown")
        answers = look_up(self._ec2, dict(others[:SAMPLE_SIZE])).values()
        if any(isinstance(each, Instance) for each in answers):
            return True
        if unknown := next((each for each in answers if isinstance(each, Unknown)), None):
            raise unknown.error
        return self.account == at.config.aws.account_id and all(missing.values())

    def _ask_again(self, instance_ids: list[str], errors: list[ApiError]) -> None:
        """Only a sighting would be news, so a filtered call will do. Unknown IDs do not fail that."""
        try:
            for chunk in chunks(instance_ids, MAX_FILTER_VALUES):
                self._ec2.instances_among(chunk)
        except ApiError as error:
            errors.append(error)

    def _retry(
        self, instance_ids: Iterable[str], errors: list[ApiError], error: ApiError, at: Snapshot
    ) -> None:
        errors.append(error)
        with self._lock:
            self._due.update((each, at.now + AFTER_ERROR) for each in instance_ids if each in self._due)

    def _note_errors(self, errors: list[ApiError]) -> None:
        self._errors, self._last_error = (self._errors + 1, str(errors[0])) if errors else (0, "")
        if not errors:
            self._failed = set()
        if self._errors == 1:
            log.warning("cannot look for foreign Nodes; will try again", error=self._last_error)

    def _note_shown(self, instances: Iterable[Instance]) -> None:
        with self._lock:
            self._shown.update(each.id for each in instances)

    def _take_news(self, at: Snapshot) -> list[str]:
        with self._lock:
            shown, self._shown = self._shown, set()
            changed, self._taken_over = shown & self._foreign | self._taken_over, set()
            for instance_id in shown:
                self._forget(instance_id)
            if shown and not self._due:
                self._due = {}  # a dict keeps the room of all that it once held
        return [node.name for each in changed for node in self._ours(each, at)]

    def _expect(self, node: Node, named: ProviderId, at: Snapshot) -> None:
        self._due[named.instance_id] = node.created + at.scope.grace_period
        if foreign.is_marked(node):
            self._foreign.add(named.instance_id)

    def _forget(self, instance_id: str) -> None:
        self._due.pop(instance_id, None)
        for each in (self._foreign, self._fell, self._doubted):
            each.discard(instance_id)

    def _ours(self, instance_id: str, at: Snapshot) -> list[Node]:
        return list(filter(at.scope.covers, self._nodes.claiming(instance_id)))
