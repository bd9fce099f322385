"""When an operator's request may begin."""

import time
from datetime import datetime

import pytest

from cloudctl.config.source import ConfigSource
from cloudctl.controllers.retirement.windows import Window, next_opening
from cloudctl.model.errors import ConfigError
from tests.retirement.fleet import poll
from tests.retirement.rolls import window_in

HOUR = 3600
OPEN = None


def window(start, end, zone="UTC", days=None):
    given = {"start": start, "end": end, "timeZone": zone} | ({"days": days.split()} if days else {})
    return [Window.model_validate(given)]


DAYTIME = window("09:00", "17:00")
FRIDAY_NIGHT = window("22:00", "06:00", days="Fri")
BERLIN = "Europe/Berlin"

# The windows, the time, and the next opening, in UTC in 2027. January 1 is a Friday. Berlin's clocks go from
# 02:00 to 03:00 on March 28, and from 03:00 to 02:00 on October 31, both times at 01:00 UTC.
CASES = {
    "no windows": ([], "01-01 03:00", OPEN),
    "a second early": (DAYTIME, "01-01 08:59:59", "01-01 09:00"),
    "as it opens": (DAYTIME, "01-01 09:00", OPEN),
    "its last second": (DAYTIME, "01-01 16:59:59", OPEN),
    "as it closes": (DAYTIME, "01-01 17:00", "01-02 09:00"),
    "the nearer of two": (DAYTIME + FRIDAY_NIGHT, "01-01 18:00", "01-01 22:00"),
    "one of two is open": (DAYTIME + FRIDAY_NIGHT, "01-01 23:00", OPEN),
    "past midnight, it is still Friday's": (FRIDAY_NIGHT, "01-02 05:59", OPEN),
    "Friday's small hours are Thursday's": (FRIDAY_NIGHT, "01-01 05:00", "01-01 22:00"),
    "a week to wait": (FRIDAY_NIGHT, "01-02 06:00", "01-08 22:00"),
    "a whole day": (window("00:00", "24:00", days="Sat"), "01-02 23:59:59", OPEN),
    "a whole day, and no more": (window("00:00", "24:00", days="Sat"), "01-03 00:00", "01-09 00:00"),
    "an end at the start is a day later": (window("9:00", "09:00", days="Fri"), "01-02 08:59", OPEN),
    "from one way to write midnight to the other": (
        window("24:00", "00:00", days="Sat"),
        "01-01 12:00",
        "01-03 00:00",
    ),
    "Saturday in Auckland": (window("08:00", "10:00", "Pacific/Auckland", "Sat"), "01-01 19:30", OPEN),
    "Friday in Los Angeles": (window("20:00", "22:00", "America/Los_Angeles", "Fri"), "01-02 04:30", OPEN),
    "an offset with minutes": (window("09:00", "10:00", "Asia/Kathmandu"), "01-01 00:00", "01-01 03:15"),
    "winter": (window("09:00", "10:00", BERLIN), "03-27 00:00", "03-27 08:00"),
    "the first day of summer": (window("09:00", "10:00", BERLIN), "03-27 12:00", "03-28 07:00"),
    "the short night": (window("22:00", "06:00", BERLIN), "03-28 04:00", "03-28 20:00"),
    "the long night": (window("22:00", "06:00", BERLIN), "10-31 04:59", OPEN),
    "a start that is skipped": (window("02:30", "05:00", BERLIN), "03-28 00:00", "03-28 01:30"),
    "a window that is skipped": (window("02:00", "03:00", BERLIN, "Sun"), "03-22 00:00", "04-04 00:00"),
    "an hour that comes twice": (window("02:00", "03:00", BERLIN), "10-31 01:30", OPEN),
    "an end that comes twice": (window("01:00", "02:00", BERLIN), "10-31 00:30", "11-01 00:00"),
}


def moment(text):
    return text and datetime.fromisoformat(f"2027-{text}+00:00").timestamp()


@pytest.mark.parametrize(("windows", "now", "opens"), CASES.values(), ids=CASES)
def test_next_opening(windows, now, opens):
    assert next_opening(windows, moment(now)) == moment(opens)


def load(tmp_path, setting):
    (path := tmp_path / "config.yaml").write_text(f"retirement:\n  {setting}\n")
    return ConfigSource(path, ()).load()


MISTAKES = {
    "windows: [{start: 10pm, end: '06:00'}]": 'is not a time of day. Write it like "22:00"',
    "windows: [{start: '22:00', end: '24:01'}]": "is not a time of day",
    "windows: [{start: 22, end: 6}]": "is not a time of day",
    "windows: [{start: '22:00'}]": "end",
    "windows: [{start: '1:00', end: '2:00', timeZone: Berlin}]": "Did you mean Europe/Berlin?",
    "windows: [{start: '1:00', end: '2:00', timeZone: '+02:00'}]": "is not a time zone",
    "windows: [{start: '1:00', end: '2:00', timeZone: ''}]": "is not a time zone",
    "windows: [{start: '1:00', end: '2:00', timeZone: localtime}]": "is not a time zone",
    "windows: [{start: '1:00', end: '2:00', days: [Monday]}]": "Mon",
    "windows: [{start: '1:00', end: '2:00', days: []}]": "days",
    "maxConcurrent: 0%": "must be at least 1, or more than 0%",
    "maxConcurrent: 150%": "up to 100%",
    "poolLabel: not a label": "poolLabel",
    "unhealthyConditions: [{type: Ready}]": "would retire every healthy Node",
    "unhealthyConditions: [{type: Retiring}]": "cannot be a sign of ill health",
    "unhealthyConditions: [{type: KernelDeadlock, status: broken}]": "Unknown",
}


@pytest.mark.parametrize(("setting", "message"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_gets_a_clear_error(tmp_path, setting, message):
    with pytest.raises(ConfigError, match=r"config\.yaml:2") as caught:
        load(tmp_path, setting)
    assert message in str(caught.value)


def test_what_yaml_takes_for_a_number_or_a_boolean_needs_no_quotes(tmp_path):
    text = "{windows: [{start: 22:00, end: 6:00}], unhealthyConditions: [{type: Up, status: False}]}"
    settings = load(tmp_path, text).retirement
    assert (list(settings.windows), settings.unhealthy_conditions[0].status) == (
        window("22:00", "6:00"),
        "False",
    )


def test_a_request_stays_queued_until_the_window_opens_unless_it_is_forced(lead, fleet):
    node, forced = fleet.add(asked=True), fleet.add()
    forced.ask("force")
    (later,) = window_in(2)
    leader = lead(windows=[later], waitForReplacement=False).run_for(HOUR, step=HOUR / 4)
    assert (node.reason, node.cordoned, forced.state) == ("Queued", False, "terminated")
    assert "the next window opens at" in node.message
    assert f"T{later['start']}" in node.message
    poll(leader.run_for(HOUR, step=HOUR))
    assert node.state == "terminated"


def test_a_drain_goes_on_when_the_window_closes_also_under_the_next_leader(lead, fleet):
    nodes = [fleet.add(asked=True) for _ in range(2)]
    first, second = sorted(nodes, key=lambda node: node.name)
    first.add_pod("web")
    settings = {"windows": window_in(-1, lasting=2), "drainTimeout": "3h"}
    leader = lead(**settings).run_for(2 * HOUR, step=HOUR)
    leader = lead(after=leader, **settings)
    assert first.reason == "Draining"
    fleet.stop_evicted_pods()
    poll(leader, 3)
    assert (first.state, second.reason, second.cordoned) == ("terminated", "Queued", False)


def test_repairs_and_maintenance_that_comes_before_the_window_do_not_wait(lead, fleet, ec2):
    sick, asked_and_sick, urgent, distant = (fleet.add(labels={"pool": str(each)}) for each in range(4))
    for each in (sick, asked_and_sick):
        each.write_condition("Hung", kind="KernelDeadlock")
    asked_and_sick.ask()
    ec2.schedule_event(urgent.instance, not_before=time.time() + HOUR)
    ec2.schedule_event(distant.instance, not_before=time.time() + 48 * HOUR)
    leader = lead(
        windows=window_in(2),
        maxConcurrent=4,
        poolLabel="pool",
        scheduledEvents=True,
        unhealthyConditions=[{"type": "KernelDeadlock", "after": "0s"}],
    )
    poll(leader, 2)
    assert [each.state for each in (sick, asked_and_sick, urgent)] == ["terminated"] * 3
    assert distant.untouched
    poll(leader.run_for(2 * HOUR, step=2 * HOUR))
    assert distant.state == "terminated"
