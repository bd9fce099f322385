import pytest

from cloudctl.model.durations import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds", "formatted"),
    [
        ("0", 0, "0s"),
        ("500ms", 0.5, "500ms"),
        ("250us", 0.00025, "0.25ms"),
        ("1.5s", 1.5, "1.5s"),
        ("90s", 90, "1m30s"),
        ("5m0s", 300, "5m"),
        (".5h", 1800, "30m"),
        ("1h30m", 5400, "1h30m"),
        ("1d12h", 129600, "36h"),
        ("30d", 2592000, "30d"),
        ("100h0.1s", 360000.1, "100h0.1s"),
    ],
)
def test_reads_and_writes(text, seconds, formatted):
    assert parse_duration(text) == seconds
    assert format_duration(seconds) == formatted


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("30", "Write 30s"),
        ("2 days", "Write 2d"),
        ("2w", "Write 14d"),
        ("-5s", "negative"),
        ("5 min", "like 500ms"),
        ("1h30", "like 500ms"),
        ("", "like 500ms"),
        ("9999999h", "292 years"),
        ("1" * 5000 + "s", "too long"),
    ],
    ids=lambda text: text[:12],
)
def test_refuses_with_a_fix(text, fix):
    with pytest.raises(ValueError, match=fix):
        parse_duration(text)
