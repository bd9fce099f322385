"""One object must not spoil a list or a watch."""

import json

import pytest

from cloudctl.kube.decoding import decode
from cloudctl.kube.node_records import WireNode
from cloudctl.model.node import REQUEST_ANNOTATION, RETIRE_LABEL, RETIRE_MANAGER


# The API server stores such fields as they are sent. Near Python's limit, only a second decoding may fail.
@pytest.mark.parametrize("depths", [range(850, 1010), [9000]], ids=["near the limit", "far past it"])
def test_deeply_nested_managed_fields_lose_nothing_else(depths):
    annotations = {REQUEST_ANNOTATION: "{}", "brackets": '\\"' + "{[" * 60 + "\\"}
    owned = {"f:labels": {f"f:{RETIRE_LABEL}": {}}, "f:annotations": {f"f:{REQUEST_ANNOTATION}": {}}}
    metadata = {
        "annotations": annotations,
        "managedFields": [{"manager": RETIRE_MANAGER, "fieldsV1": {"f:a": "DEEP", "f:metadata": owned}}],
        "labels": {RETIRE_LABEL: "true"},
    }
    text = json.dumps({"metadata": metadata, "spec": {"unschedulable": True}})
    for depth in depths:
        nested = '{"f:}":' * depth + "{}" + "}" * depth
        node = decode(text.replace('"DEEP"', nested).encode(), WireNode).slim()
        assert node.annotations == annotations
        assert node.label_has_asker
        assert node.unschedulable
