"""The operator's side: sets or removes the label, and reads the daemon's answer from the condition."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress

from cloudctl.controllers.retirement.asker import Asker, asker_of
from cloudctl.controllers.retirement.condition import FAILED, TERMINATED, TERMINATING
from cloudctl.controllers.retirement.operation import has_traces, is_half_retired
from cloudctl.controllers.retirement.refusals import why_left_to_another
from cloudctl.controllers.retirement.triggers.operator import FORCE, is_forced, is_requested
from cloudctl.controllers.retirement.waits import Wait
from cloudctl.kube.nodes import NodeApi
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import ApiError, CloudctlError, Conflict, Denied, NotFound, Throttled, Unavailable
from cloudctl.model.node import IGNORE_ANNOTATION, RETIRE_LABEL, RETIREMENT_ANNOTATION, Condition, Node
from cloudctl.model.provider_id import Skip, parse_provider_id
from cloudctl.runtime.clock import Clock

LOOK_PERIOD = 0.5
LOOKS_PER_SECOND = 20
# A change of the label wakes the daemon at once, so after this long without an answer the user is told.
ANSWER_TIME = 10.0
# The daemon records a deletion within this long.
RECORD_DELAY = 6.0
# And it publishes news in its status within this long.
STATUS_DELAY = 3.0
PROBLEMS_SHOWN = 5
_CHECK_DAEMON = "check that a daemon runs with retirement.enabled, and that its nodeSelector matches the Node"
_NO_CONDITION = Condition("", "", "")


def find_node(nodes: NodeApi, name: str) -> Node:
    # An empty name, "." or ".." would turn the path into that of the whole list.
    node = nodes.get(name) if name.strip(".") else None
    if node is None:
        raise CloudctlError(f"there is no Node named {name!r}; `kubectl get nodes` lists them")
    return node


def why_not_retirable(node: Node) -> str | None:
    if node.is_ignored:
        return (
            f"{node.name} has the annotation {IGNORE_ANNOTATION}, so cloudctl leaves it alone. "
            f"To remove it: kubectl annotate node {node.name} {IGNORE_ANNOTATION}-"
        )
    skip = parse_provider_id(node.provider_id)
    why = skip.reason if isinstance(skip, Skip) else why_left_to_another(node)
    return why and f"{node.name} cannot be retired: {why}"


def make_request(nodes: NodeApi, node: Node, force: bool, asker: Asker) -> str:
    if node.retiring and node.retiring.kind == "stopped":
        force |= is_forced(node)
        _withdraw_and_wait(nodes, node, Clock())
    elif is_requested(node) and (is_forced(node) or not force):
        kept = ", so this reason is not recorded" if asker.reason else ""
        return f"{node.name}: retirement was requested already{kept}"
    asker = asker._replace(reason=asker.reason or asker_of(node).reason)
    nodes.set_request(node, FORCE if force else "true", asker.dumps())
    return f"{node.name}: retirement requested"


def _withdraw_and_wait(nodes: NodeApi, node: Node, clock: Clock) -> None:
    """A stopped roll goes on only for a new request, so the daemon must see the old one end."""
    nodes.set_request(node, None, None)
    until = clock.monotonic() + ANSWER_TIME
    with suppress(ApiError):
        while clock.monotonic() < until and (now := nodes.get(node.name)) and now.retiring:
            clock.sleep(LOOK_PERIOD / 5)


class _Follower(ABC):
    """Is shown one Node again and again. `look` gives the result once there is one, or raises."""

    def __init__(self, node: Node, progress: Callable[[str], None]) -> None:
        self.node = node
        self._progress = progress

    @abstractmethod
    def look(self, node: Node | None, waited: float) -> str | None: ...


class _Retiring(_Follower):
    def __init__(
        self,
        node: Node,
        progress: Callable[[str], None],
        clear_refusal: Callable[[Node], bool],
        deletion_of: Callable[[Node], bool],
        why_silent: Callable[[Node], str],
        hint_after: float,
    ) -> None:
        super().__init__(node, progress)
        self._clear_refusal = clear_refusal
        self._deletion_of = deletion_of
        self._why_silent = why_silent
        self._hint_after = hint_after
        self._shown = node.retiring or _NO_CONDITION
        # While this is true, the condition is from before our request.
        self._unanswered = self._shown.reason in ("", FAILED)
        self._gone_at: float | None = None
        if self._shown.reason:
            progress(f"{'earlier: ' if self._unanswered else ''}{self._shown.reason}: {self._shown.message}")

    @property
    def is_answered(self) -> bool:
        return not self._unanswered

    def look(self, node: Node | None, waited: float) -> str | None:
        name = self.node.name
        if node is None:
            return self._once_gone(waited)
        condition = node.retiring or _NO_CONDITION
        if condition != self._shown:
            self._shown, self._unanswered = condition, not condition.reason
            if condition.reason not in ("", FAILED):
                self._progress(f"{condition.reason}: {condition.message}")
        if condition.reason == TERMINATED:
            return f"{name}: retired"
        if node.is_ignored:
            raise CloudctlError(why_not_retirable(node))
        if not is_requested(node) and condition.reason != TERMINATING:
            raise CloudctlError(f"someone withdrew the request for {name}")
        if condition.kind == "stopped":
            raise CloudctlError(f"{name}: {condition.message}")
        if condition.reason == FAILED and not self._unanswered:
            raise CloudctlError(
                f"{name}: {condition.message}\nThe request stands, and the daemon will try again. "
                f"To withdraw it: cloudctl retire {name} --cancel"
            )
        if self._unanswered and condition.kind == "refused" and self._clear_refusal(node):
            self._shown = _NO_CONDITION
        if self._unanswered and waited >= self._hint_after:
            self._hint_after = math.inf
            backoff = "it may be backing off after that failure; else " if self._shown.reason else ""
            self._progress(f"no answer from the daemon yet: {backoff}{self._why_silent(node)}")
        return None

    def _once_gone(self, waited: float) -> str | None:
        """Anyone can delete a Node. Only the history shows that its instance is gone."""
        name, deleted = self.node.name, self._deletion_of(self.node)
        self._gone_at = waited if self._gone_at is None else self._gone_at
        if deleted:
            return f"{name}: retired"
        if waited >= self._gone_at + RECORD_DELAY:
            raise CloudctlError(
                f"the Node {name} is gone, but cloudctl did not delete it, so its instance may still run"
            )
        return None


class _StoredWaits:
    """One read serves every follower in a round of looks."""

    def __init__(self, read: Callable[[], Sequence[Wait]]) -> None:
        self._read = read
        self._waits: dict[str, Wait] = {}
        self._round: float | None = None

    def of(self, node: Node, waited: float, afresh: bool) -> Wait | None:
        if afresh or waited != self._round:
            self._waits, self._round = {each.uid: each for each in self._read()}, waited
        return self._waits.get(node.uid)


class _Replacing(_Follower):
    """Follows the retirement, and then the wait for its replacement, which outlives the Node."""

    def __init__(
        self,
        retiring: _Retiring,
        progress: Callable[[str], None],
        waits: _StoredWaits,
        why_stalled: Callable[[Node], str],
    ) -> None:
        super().__init__(retiring.node, progress)
        self._retiring = retiring
        self._waits = waits
        self._why_stalled = why_stalled
        self.retired: str | None = None  # the result, once the instance is gone
        self._stalled_at = math.inf

    def look(self, node: Node | None, waited: float) -> str | None:
        was_retired = self.retired
        retired = was_retired or self._retiring.look(node, waited)
        is_news = retired != was_retired
        wait = self._waits.of(self.node, waited, afresh=is_news)
        self.retired = retired
        if wait is None:
            return retired
        if is_news:
            self._progress("the instance is gone; waiting for a usable replacement")
        # Until the daemon has answered, a stall may be that of an earlier request.
        is_stalled = wait.is_stalled and (retired or self._retiring.is_answered)
        self._stalled_at = min(self._stalled_at, waited) if is_stalled else math.inf
        if waited >= self._stalled_at + STATUS_DELAY:
            why = self._why_stalled(self.node)
            raise CloudctlError(
                f"the roll has stalled at {self.node.name}: {why}\nThe daemon keeps waiting. "
                f"To go on without the replacement: cloudctl retire {self.node.name} --continue"
            )
        return None


class _Cancelling(_Follower):
    def __init__(self, node: Node, progress: Callable[[str], None]) -> None:
        super().__init__(node, progress)
        self.is_half_retired = is_half_retired(node)  # at the last look

    def look(self, node: Node | None, waited: float) -> str | None:
        name = self.node.name
        if node is None:
            raise CloudctlError(f"too late: {name} is gone")
        _, reason, message, kind = node.retiring or _NO_CONDITION
        if reason in (TERMINATING, TERMINATED):
            raise CloudctlError(
                f"too late: EC2 has been told to terminate the instance of {name} ({message}). "
                "If that call turns "
                "out not to have landed, the daemon undoes the retirement."
            )
        self.is_half_retired = is_half_retired(node)
        if not (reason or self.is_half_retired):
            return f"{name}: {'retirement cancelled' if is_requested(self.node) else 'no request to cancel'}"
        if node.is_ignored and self.is_half_retired:
            raise CloudctlError(f"the request is withdrawn, but the cordon stays: {why_not_retirable(node)}")
        if node.is_ignored:
            return f"{name}: request withdrawn"
        if kind == "automatic":
            raise CloudctlError(
                f"{name} is still being retired, because an automatic trigger holds: {message}\n"
                f"To stop it: kubectl annotate node {name} {IGNORE_ANNOTATION}=true"
            )
        return None


class Requests:
    """Follows the daemon's answers for some Nodes. Each method yields a line for each, or raises."""

    def __init__(
        self,
        api: NodeApi,
        nodes: Sequence[Node],
        clock: Clock,
        progress: Callable[[str], None],
        what_holds: Callable[[Node], str | None],
    ) -> None:
        """`what_holds` gives the daemon's own account of a Node, if it has one."""
        self._what_holds = what_holds
        self._api = api
        self._nodes = nodes
        self._clock = clock
        self._progress = progress

    def wait(
        self,
        patience: float,
        deletion_of: Callable[[Node], bool],
        read_waits: Callable[[], Sequence[Wait]],
        read_problems: Callable[[], Sequence[str]],
    ) -> Iterator[str]:
        """`deletion_of` says whether a deleted Node's instance is known to be gone."""

        def why_stalled(node: Node) -> str:
            problems = (f"problem: {each}" for each in read_problems()[:PROBLEMS_SHOWN])
            return "\n".join((self._what_holds(node) or "`cloudctl status` says why", *problems))

        hint_after, waits = min(ANSWER_TIME, patience), _StoredWaits(read_waits)
        followers = []
        for node in self._nodes:
            tell = self._progress_of(node)
            retiring = _Retiring(node, tell, self._clear_refusal, deletion_of, self._why_silent, hint_after)
            followers.append(_Replacing(retiring, tell, waits, why_stalled))
        left = yield from self._follow(followers, patience, stops_at_failure=True)
        if left:
            who = left[0].name + (f" and {len(left) - 1} more are" if left[1:] else " is")
            what = "replaced" if all(each.retired for each in followers) else "retired"
            cause = f"\n{left[0].name}: {said}" if (said := self._what_holds(left[0])) else ""
            raise CloudctlError(
                f"{who} not {what} after {format_duration(patience)}; the request stands{cause}"
            )

    def cancel(self, patience: float | None, note: str | None = None) -> Iterator[str]:
        """With no `patience` it waits `ANSWER_TIME`. Silence is then an error only if a cordon is left.

        `note` says who cancels. The daemon takes it off with the rest of a retirement's traces.
        """
        # Those that are only queued go first, or one would take the slot of a Node that has just given it up.
        for node in sorted(self._nodes, key=lambda node: RETIREMENT_ANNOTATION in node.annotations):
            if RETIRE_LABEL in node.labels:
                with suppress(NotFound):
                    self._api.set_request(node, None, note if has_traces(node) else None)
        followers = [_Cancelling(node, self._progress_of(node)) for node in self._nodes]
        left = yield from self._follow(followers, patience or ANSWER_TIME, stops_at_failure=False)
        if not left:
            return
        names = {node.name for node in left}
        cordoned = [each.node for each in followers if each.is_half_retired and each.node.name in names]
        first, *more = cordoned or left
        who = first.name + (f" and {len(more)} more" if more else "")
        why = self._what_holds(first) or f"an automatic trigger may hold; else {_CHECK_DAEMON}"
        silence = f"the daemon has not undone the retirement of {who}"
        if cordoned:
            raise CloudctlError(
                f"the request is withdrawn, but {silence}, so the cordon stays for now: {why}"
            )
        if patience:
            raise CloudctlError(f"{silence}: {why}")
        self._progress(f"{silence}: {why}")
        yield from (f"{node.name}: request withdrawn" for node in left)

    def _why_silent(self, node: Node) -> str:
        return self._what_holds(node) or _CHECK_DAEMON

    def _progress_of(self, node: Node) -> Callable[[str], None]:
        return (
            self._progress if len(self._nodes) == 1 else lambda line: self._progress(f"{node.name}: {line}")
        )

    def _clear_refusal(self, node: Node) -> bool:
        """The daemon writes the condition only when it changes. So a refusal must go, to be said again."""
        with suppress(Conflict, Denied, NotFound, Throttled, Unavailable):
            self._api.set_retiring(node, None, {}, self._clock.now())
            return True
        return False

    def _follow(
        self, followers: Sequence[_Follower], patience: float, stops_at_failure: bool
    ) -> Generator[str, None, list[Node]]:
        """Returns the Nodes that have no result in time. An API server outage only delays the next look."""
        started, left, reachable = self._clock.monotonic(), list(followers), True
        failures: list[str] = []
        while True:
            waited = self._clock.monotonic() - started
            for follower in list(left):
                try:
                    node = self._api.get(follower.node.name)
                    result = follower.look(node if node and node.uid == follower.node.uid else None, waited)
                except (Unavailable, Throttled) as error:
                    if reachable:
                        self._progress(f"still trying: {error}")
                    reachable = False
                    break
                except CloudctlError as error:
                    failures.append(str(error))
                    left.remove(follower)
                    continue
                reachable = True
                if result:
                    left.remove(follower)
                    yield result
            is_over = not left or waited >= patience
            if failures and (stops_at_failure or is_over):
                raise CloudctlError("\n".join(failures))
            if is_over:
                return [each.node for each in left]
            self._clock.sleep(min(max(LOOK_PERIOD, len(left) / LOOKS_PER_SECOND), patience - waited))
