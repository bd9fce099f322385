"""`cloudctl table`, and what the other commands make of its tables."""

import sys

import pytest

from cloudctl.cli import main
from cloudctl.config.helm_values import load_values
from cloudctl.config.source import ConfigSource
from tests.commands.conftest import Result
from tests.support.tables import large_csv
from tests.tagging.fleet import billing

CLEAN = "Team,Cost centre,Owner\npayments,0041,Zoë\nsearch,0042,\n"
ROWS = {"payments": {"Cost centre": "0041", "Owner": "Zoë"}, "search": {"Cost centre": "0042"}}


@pytest.fixture
def table(tmp_path, monkeypatch, capsys):
    def run(content, *options, key="Team"):
        path = tmp_path / "teams.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        monkeypatch.setattr(sys, "argv", ["cloudctl", "table", str(path), "--key", key, *options])
        with pytest.raises(SystemExit) as exit_:
            main()
        return Result(exit_.value.code, *capsys.readouterr())

    return run


def tables_of(result):
    assert result.status == 0, result.err
    return ConfigSource(None).parse(result.out.encode()).tables


SAVED = {
    "clean": CLEAN,
    "a BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "Excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "a title": "Cost centres, 2027\n\n" + CLEAN,
    "a title that is the key's name": "Team,,\n" + CLEAN,
    "a title with commas, above semicolons": "Teams, owners, and so on\n" + CLEAN.replace(",", ";"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "padded cells": CLEAN.replace(",", " ,\u00a0 "),
    "every cell quoted": '"Team";"Cost centre";"Owner"\n"payments";"0041";"Zoë"\n"search";"0042";""\n',
    "quoted and padded": '"Team" , "Cost centre" , "Owner"\n"payments" , "0041" , "Zoë"\n"search" , "0042"\n',
    "the key's header in another case": CLEAN.replace("Team", "TEAM"),
    "a header on two lines": CLEAN.replace("Cost centre", '"Cost\ncentre"'),
    "a no-break space": CLEAN.replace("Cost centre", "Cost\u00a0centre"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "a short row": CLEAN.replace("0042,", "0042"),
    "the key in the middle": "Owner,Team,Cost centre\nZoë,payments,0041\n,search,0042\n",
    "a row twice": CLEAN + "Payments,0041,Zoë\n",
    "two files joined": CLEAN + CLEAN,
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_gives_the_same_table(table, content):
    result = table(content)
    assert tables_of(result) == {"teams": ROWS}
    assert result.err == ""


def test_headers_in_another_case_give_the_same_look_ups(table, rig, join, ec2):
    _, instance = join(labels={"team": "payments"})
    tables = tables_of(table(CLEAN.replace("Team,Cost centre,Owner", "team,COST CENTRE,owner")))
    rig({**billing(), "tables": tables}).settle()
    assert ec2.tags(instance)["CostCenter"] == "0041"


SAVE_AS = 'Save it as "CSV UTF-8"'
REFUSED = {
    "a repeated key": (
        CLEAN + "\nPayments,0050,Zoë\n",
        "row 5: 'Payments' is also in row 2, with other values",
    ),
    "no such column": (CLEAN.replace("Team", "Teams"), "Row 1 has 'Teams', 'Cost centre', 'Owner'. Did you"),
    "Windows-1252": (CLEAN.encode("cp1252"), SAVE_AS),
    "UTF-16": (CLEAN.encode("utf-16"), SAVE_AS),
    "UTF-16 with no BOM": ("Team,A\nb,c\n".encode("utf-16-le"), SAVE_AS),
    "a workbook": (b"PK\x03\x04\x14\x00\x06\x00", SAVE_AS),
    "empty": ("", "no row has two cells"),
    "only a header": ("Team,Owner\n", "no row below the header"),
    "two columns of one name": ("Team,Owner,owner\na,b,c\n", "row 1: two columns are named 'owner'"),
    "a comma that is not quoted": (CLEAN + "web,0043,Doe, Jo\n", "row 4: 'Jo' is beyond the last column"),
    "a column with no name": ("Team,,Owner\na,b,c\n", "row 2: 'b' is in column 2, which has no name"),
    "a quote that never ends": (CLEAN + 'web,0043,"Jo\nads,0044,Al\n', "row 4: a quote is never closed"),
    "a long cell": (CLEAN + f"web,0043,{'x' * 257}\n", "row 4: Owner: a tag value may have at most 256"),
    "a control character": (CLEAN + "web,0043,\x1b[2J\n", "row 4: Owner: a tag value cannot hold control"),
    "too many cells": ("Team,A\n" + "".join(f"{n},b\n" for n in range(30_000)), "over 50,000 cells"),
    "too many bytes": ("Team,A\n" + "".join(f"{n},{'b' * 200}\n" for n in range(4500)), "has room for 900"),
    "over 1 MiB": ("Team,A\n" + "a,b\n" * 300_000, "larger than 1 MiB"),
}


@pytest.mark.parametrize(("content", "says"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_the_row_or_the_way_to_save_it(table, content, says):
    result = table(content)
    assert result.status == 2
    assert says in result.err
    assert result.out == ""


def test_a_row_with_no_key_or_no_value_is_left_out_and_named(table):
    result = table(CLEAN + ",83,total\nAs of March\n")
    assert tables_of(result) == {"teams": ROWS}
    assert result.err.splitlines() == [
        "note: row 4 is left out, since its Team is empty",
        "note: row 5 is left out, since it has only 'As of March'",
    ]


def test_every_cell_stays_text_in_both_outputs(table, tmp_path):
    words = [
        "0041",
        "1e3",
        "y",
        "null",
        "~",
        "<<",
        "{zone}",
        "a: b #c",
        "\\n",
        "=1+1",
        "😀",
        "a\u200bb",
        "a'b",
    ]
    content = "Team,no\n" + "".join(f"{each},{each}\n" for each in words) + '"a""b","c,d"\n'
    expected = {"on": {**{each: {"no": each} for each in words}, 'a"b': {"no": "c,d"}}}
    assert tables_of(table(content, "--name", "on")) == expected
    (tmp_path / "values.yaml").write_text(table(content, "--name", "on", "-o", "values").out)
    assert load_values([tmp_path / "values.yaml"]).tables == expected


def test_plan_names_the_nearest_value_and_changes_nothing(cloudctl, join):
    join(labels={"team": "paymnets"}, tags={"CostCenter": "0041"})
    result = cloudctl("plan", "--exit-code", config=billing())
    assert result.status == 0
    assert "'paymnets' is not in table 'teams'; the nearest is 'payments'" in result.words
    assert "tag 'CostCenter' stays '0041'" in result.words


def test_5000_rows_are_published_and_work_from_the_cluster(table, cloudctl, rig, join):
    config = {**billing(), "tables": tables_of(table(large_csv()))}
    rig(config).settle().publish()
    join(labels={"team": "team-4999"})
    (change,) = cloudctl("plan", "--from-cluster", "-o", "json").json["changes"]
    assert change["set"] == {"CostCenter": "4999"}
