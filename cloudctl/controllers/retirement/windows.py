"""The times at which a retirement that can wait may begin. Pure."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta
from functools import cache
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field

from cloudctl.config import values
from cloudctl.config.problems import ConfigProblem, closest, quoted
from cloudctl.config.section import Section

Day = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
DAYS: tuple[Day, ...] = get_args(Day)
_TIME_PATTERN = "(?:[01]?[0-9]|2[0-3]):[0-5][0-9]|24:00"


def _time_of_day(text: object) -> object:
    if not re.fullmatch(_TIME_PATTERN, str(text)):
        raise ValueError(f'{quoted(text)} is not a time of day. Write it like "22:00"')
    return text


@cache
def _time_zones() -> frozenset[str]:
    # "localtime" would mean one zone where the config is checked, and another in the pod.
    return frozenset(available_timezones() - {"localtime"})


def _time_zone_fix(name: str) -> str:
    by_city = {each.rpartition("/")[2]: each for each in sorted(_time_zones())}
    likely = closest(name.rpartition("/")[2], by_city)
    return f"Did you mean {by_city[likely]}?" if likely else "Write it like Europe/Berlin"


TimeOfDay = Annotated[
    str, BeforeValidator(_time_of_day), values.described("string", "HH:MM", pattern=f"^(?:{_TIME_PATTERN})$")
]


class Window(Section):
    days: Annotated[tuple[Day, ...], AfterValidator(values.distinct_and_not_empty)] = Field(
        default=DAYS, description="The days on which the window opens."
    )
    start: TimeOfDay = Field(description="When it opens.")
    end: TimeOfDay = Field(description="When it closes. If that is not after `start`, it is on the next day.")
    time_zone: str = Field(
        default="UTC", description="As in `Europe/Berlin`. The times follow its daylight saving."
    )

    def _conflicts(self) -> Iterator[ConfigProblem]:
        if self.time_zone != "UTC" and self.time_zone not in _time_zones():
            text = f"{quoted(self.time_zone)} is not a time zone"
            yield ConfigProblem(("timeZone",), text, find_fix=lambda: _time_zone_fix(self.time_zone))

    def spans_around(self, now: float) -> Iterator[tuple[float, float]]:
        zone = ZoneInfo(self.time_zone)
        midnight = datetime.combine(datetime.fromtimestamp(now, zone).date(), time(), zone)
        start, end = (
            timedelta(hours=int(each[:-3]), minutes=int(each[-2:])) for each in (self.start, self.end)
        )
        length = (end - start) % timedelta(days=1) or timedelta(days=1)
        # Two weeks ahead, since daylight saving can skip a short weekly window.
        for day in (midnight + timedelta(days=offset) for offset in range(-2, 15)):
            if DAYS[day.weekday()] in self.days:
                # These sums are by the wall clock. Of a time that comes twice, they give the first.
                yield (day + start).timestamp(), (day + start + length).timestamp()


def next_opening(windows: Sequence[Window], now: float) -> float | None:
    """None if one is open, or if there are none."""
    spans = [
        (opens, closes)
        for each in windows
        for opens, closes in each.spans_around(now)
        if closes > max(now, opens)
    ]
    opens = min((opens for opens, _ in spans), default=now)
    return opens if opens > now else None
