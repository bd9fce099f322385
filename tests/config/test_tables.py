"""`tables`, and the rules that look them up."""

import json

import pytest

from cloudctl.config.helm_values import load_values
from cloudctl.model.errors import ConfigError
from tests.config.test_reload import settle, watch
from tests.support.tables import large_table
from tests.tagging.fleet import TEAMS, billing


def looking_up(table="teams", column="Cost centre", section="tagging", **more):
    value = {"from": "{label:team}", "lookup": {"table": table, "column": column}, **more}
    return {"tables": {"teams": TEAMS}, section: {"rules": [{"tags": {"C": value}}]}}


REFUSED = {
    "no such table": (looking_up("team"), "tags.C.lookup.table: tables has no 'team'. Did you mean teams?"),
    "no such table for volumes": (looking_up("x", section="volumeTagging"), "Make it with cloudctl table"),
    "no such column": (looking_up(column="Cost center"), "Did you mean Cost centre?"),
    "both map and lookup": (looking_up(map={}), "map or lookup, not both"),
    "no column": (looking_up(lookup={"table": "teams"}), "lookup.column: this key is required"),
    "keys that differ in case": ({"tables": {"t": {"a": {}, "A ": {}}}}, "this is 'a' again"),
    "columns that differ in case": ({"tables": {"t": {"a": {"b": "1", "B": "2"}}}}, "this is 'b' again"),
    "an empty key": ({"tables": {"t": {" ": {}}}}, "cannot be empty"),
    "a row with no columns": ({"tables": {"t": {"a": "1"}}}, "tables.t.a: expected keys and values"),
    "a cell that no tag can hold": ({"tables": {"t": {"a": {"b": "x" * 257}}}}, "at most 256 characters"),
    "too many bytes": ({"tables": {"t": {f"{n}": {"a": "&" * 200} for n in range(800)}}}, "room for 900"),
}


@pytest.mark.parametrize(("config", "says"), REFUSED.values(), ids=REFUSED)
def test_mistakes(refusal, config, says):
    assert says in refusal(json.dumps(config, indent=1))


def test_cells_are_read_as_typed(load):
    assert load("tables: {t: {007: {no: 0041}}}").tables == {"t": {"007": {"no": "0041"}}}


def test_json_cells_keep_their_text_and_their_order(load):
    cells = {'a "b": ': "c,\\", "null": "", "é": "\U0001f600 [,]"}
    text = json.dumps({"tables": {"t": {"r": cells}}}, separators=(" ,", "\n\t: "))
    assert load(text).tables == {"t": {"r": cells}}


def test_5000_rows_reload(tmp_path):
    path, rows = tmp_path / "config.yaml", large_table()
    path.write_text(json.dumps(billing()))
    watcher = watch(path)
    path.write_text(json.dumps({**billing(), "tables": {"teams": rows}}))
    reload = settle(watcher)
    assert reload.needs_restart == ()
    assert reload.config.tables == {"teams": rows}


def of_values(count):
    """The root, `tables` and each table, row and cell are one each."""
    rows, rest = divmod(count - 3, 50)
    cells = {f"{n}": "a" for n in range(49)}
    return {"tables": {"t": {**{f"r{n}": cells for n in range(rows)}, **{f"s{n}": {} for n in range(rest)}}}}


def test_a_config_file_and_values_have_the_same_limit(load, refusal, tmp_path):
    values = tmp_path / "values.yaml"
    values.write_text(json.dumps({"config": of_values(50_000)}))
    assert load_values([values]) == load(json.dumps(of_values(50_000)))
    values.write_text(json.dumps({"config": of_values(50_001)}))
    assert "over 50000 values" in refusal(json.dumps(of_values(50_001)))
    with pytest.raises(ConfigError, match="over 50000 values"):
        load_values([values])


def test_values_that_merge_to_more_than_a_config_map_holds_are_refused(tmp_path):
    files = [tmp_path / "1.yaml", tmp_path / "2.yaml"]
    files[0].write_text(json.dumps({"config": {"tables": {"t": large_table()}}}))
    files[1].write_text(json.dumps({"config": {"tagging": {"adoptFrom": ["a" * 63] * 5000}}}))
    with pytest.raises(ConfigError, match="too large for its ConfigMap"):
        load_values(files)


def test_an_alias_of_a_key_counts_as_a_value(refusal):
    text = f"&k a: &list [{'*k, ' * 1000}]\nb: [{'*list, ' * 100}]"
    assert "over 50000 values" in refusal(text)
