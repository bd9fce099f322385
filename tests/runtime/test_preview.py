from contextlib import nullcontext

from cloudctl.config.schema import Config
from cloudctl.model.provider_id import parse_provider_id
from cloudctl.reports.plan import GROUP_LIMIT, group_skipped
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.controller import Controller
from cloudctl.runtime.preview import Previewable, PreviewKeys, preview
from cloudctl.runtime.snapshot import LiveConfig


class Bare(Controller):
    def sources(self, queue, live):
        return []

    def observe(self, keys, at):
        return keys

    def plan(self, seen, at):
        return {key: key.upper() for key in seen}

    def apply(self, plans, at):
        raise AssertionError("a preview must not write")

    def describe(self, key, plan, at):
        return []


class Previewed(Bare, Previewable):
    def __init__(self, keys):
        self._keys = keys

    def keys_to_preview(self, at):
        return self._keys


def preview_of(controller):
    at = LiveConfig(Config(), "us-east-1", Clock(), lambda: 0.0).snapshot()
    return preview("toy", controller, at, lambda *_: nullcontext(lambda done: None))


def summary_of(provider_ids):
    left_out = {each: parse_provider_id(each) for each in provider_ids}
    decisions = preview_of(Previewed(PreviewKeys([], left_out))).decisions()
    return [group.reason for group in group_skipped(decisions)]


def test_a_controller_need_not_be_previewable():
    assert preview_of(Bare()).plans == {}


def test_the_first_plans_can_lead_to_more_keys():
    keys = PreviewKeys([["a"], ["b"]], more_batches=lambda plans: [[key * 2 for key in plans]])
    assert preview_of(Previewed(keys)).plans == {"a": "A", "b": "B", "aa": "AA", "bb": "BB"}


def test_a_few_foreign_provider_ids_are_quoted():
    assert summary_of(["k3s://a"]) == ["providerID 'k3s://a' does not name an EC2 instance"]


def test_many_foreign_provider_ids_share_a_line():
    many = [f"k3s://{number}" for number in range(GROUP_LIMIT + 1)]
    assert summary_of(many) == ["its providerID does not name an EC2 instance"]
