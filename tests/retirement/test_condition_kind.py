"""The annotation that tells `cloudctl retire` what the condition's reason does not."""

import pytest

from cloudctl.model.condition_kind import read_kind

ANNOTATION = "cloudctl/retiring"
REFUSED = '{"version":1,"reason":"Failed","kind":"refused","by":"cloudctl"}'
TEXTS = {
    "version 1": (REFUSED, "refused"),
    "with a later field": (REFUSED.replace("}", ',"more":1}'), "refused"),
    "left behind by another condition": (REFUSED.replace("Failed", "Queued"), ""),
    "a newer version": (REFUSED.replace("1", "2"), ""),
    "an unknown kind": (REFUSED.replace('"refused"', "[]"), ""),
    "malformed": ("{", ""),
}


@pytest.mark.parametrize(("text", "kind"), TEXTS.values(), ids=TEXTS)
def test_reading(text, kind):
    assert read_kind({ANNOTATION: text}, "Failed") == kind


def test_it_comes_and_goes_with_the_condition(lead, fleet):
    node = fleet.add(asked=True, tags={})
    leader = lead()
    assert node.annotations[ANNOTATION] == REFUSED
    node.withdraw()
    leader.settle()
    assert node.untouched
