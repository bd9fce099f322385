"""`retire --wait` follows the stored wait, which outlives its Node."""

from dataclasses import replace

import pytest

from cloudctl.controllers.retirement.command.request import Requests
from cloudctl.controllers.retirement.waits import Wait
from cloudctl.model.errors import CloudctlError
from cloudctl.model.node import RETIRE_LABEL, Condition, Node
from tests.support.clock import FakeClock

NODE = Node("old", "uid", labels={RETIRE_LABEL: "true"})
WAITING, STALLED, OTHER = (
    Wait("old", uid, "i-0123456789abcdef0", "pool", 0, 0, is_stalled=is_stalled)
    for uid, is_stalled in (("uid", False), ("uid", True), ("an earlier Node's", True))
)


class Story:
    """Each scene is the Node's reason, or None if it is gone, and the waits. It lasts 10 s."""

    def __init__(self, *scenes):
        self.clock, self._scenes = FakeClock(), scenes

    @property
    def scene(self):
        return min(int(self.clock.monotonic() // 10), len(self._scenes) - 1)

    def get(self, name):
        reason = self._scenes[self.scene][0]
        return reason and replace(NODE, retiring=Condition("True", reason, ""))

    def wait(self, patience=100):
        requests = Requests(self, [NODE], self.clock, lambda line: None, lambda node: "no capacity")
        return list(requests.wait(patience, lambda node: True, lambda: self._scenes[self.scene][1], list))


def test_it_ends_with_the_wait():
    story = Story(("Draining", [WAITING]), ("Terminated", [WAITING]), (None, [WAITING]), (None, [OTHER]))
    assert story.wait() == ["old: retired"]
    assert story.scene == 3


def test_a_replacement_that_came_first_does_not_end_it():
    story = Story(("Replacing", [WAITING]), ("Draining", []), ("Terminated", []))
    assert story.wait() == ["old: retired"]
    assert story.scene == 2


@pytest.mark.parametrize("reason", ["Replacing", None])
def test_a_stall_fails_with_the_daemons_reason(reason):
    with pytest.raises(CloudctlError, match="stalled at old: no capacity"):
        Story(("Replacing", [WAITING]), (reason, [STALLED])).wait()


def test_a_timeout_says_what_is_missing():
    with pytest.raises(CloudctlError, match="old is not replaced after 30s"):
        Story((None, [WAITING])).wait(30)
