"""The saved operation is stored data: other versions of cloudctl read what this one writes."""

import json

import pytest

from cloudctl.controllers.retirement.operation import Operation, UnusableOperation, saved_operation
from cloudctl.model.node import Node

ID = "i-0123456789abcdef0"
DRAINING = (
    '{"version":1,"instanceId":"i-0123456789abcdef0","step":"Draining",'
    '"startedAt":"2026-01-01T00:00:00.250000Z","deadline":"2026-01-01T00:15:00.250000Z"}'
)


def read(text):
    return saved_operation(Node("a", "uid", annotations={"cloudctl/retirement": text}), ID)


def changed(**fields):
    return json.dumps(json.loads(DRAINING) | fields)


@pytest.mark.parametrize("step", ["Draining", "Terminating"])
def test_the_format(step):
    operation, text = Operation(ID, step, 1767225600.25, 1767226500.25), DRAINING.replace("Draining", step)
    assert operation.dumps() == text
    assert read(text) == operation


def test_the_format_of_a_call_in_doubt():
    operation = Operation(ID, "Draining", 1767225600.25, 1767226500.25, 1767225660.5)
    text = DRAINING[:-1] + ',"calledAt":"2026-01-01T00:01:00.500000Z"}'
    assert operation.dumps() == text
    assert read(text) == operation


def test_the_format_of_the_cause():
    text = DRAINING[:-1] + ',"cause":"operator"}'
    assert (read(text).cause, read(text).dumps()) == ("operator", text)


def test_a_field_added_later_is_passed_over():
    assert read(changed(attempt=2)) == read(DRAINING)


@pytest.mark.parametrize(
    "text",
    [
        *("", "{", "null", "[]", "{}", "[" * 4000),
        *(changed(version=each) for each in (2, "1", None)),
        *(changed(step=each) for each in ("Terminated", [], None)),
        *(changed(deadline=each) for each in ("soon", 5, None, "9999-12-31T23:59:59-23:00")),
        *(changed(calledAt=each) for each in ("soon", 5, None)),
        *(changed(instanceId=each) for each in ("i-0fffffffffffffff0", [ID])),
    ],
    ids=lambda text: text[:120],
)
def test_anything_else_is_unusable(text):
    assert isinstance(read(text), UnusableOperation)
