"""Durations as Kubernetes writes them, and days: 500ms, 90s, 1h30m, 30d."""

import re
from decimal import Decimal

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
    "d": 24 * 3600 * 10**9,
}
_MAX_NANOSECONDS = 2**63 - 1
_NUMBER = r"[0-9]+(?:\.[0-9]*)?|\.[0-9]+"
_PART = re.compile(f"({_NUMBER})({'|'.join(_NANOSECONDS)})")

# Helm checks this pattern too, through the chart's schema, so it may use only the syntax of Go's regexp.
DURATION_PATTERN = f"^(?:0|(?:(?:{_NUMBER})(?:{'|'.join(_NANOSECONDS)}))+)$"


def parse_duration(text: str) -> float:
    """The duration in seconds. Raises ValueError, with the likely fix."""
    text = text.strip()
    if len(text) > 64:
        raise ValueError("this is too long to be a duration. Write it like 500ms, 90s or 1h30m")
    if not re.fullmatch(DURATION_PATTERN, text):
        raise ValueError(_why_not(text))
    nanoseconds = sum(int(Decimal(number) * _NANOSECONDS[unit]) for number, unit in _PART.findall(text))
    if nanoseconds > _MAX_NANOSECONDS:
        raise ValueError(f"{text!r} is too long. A duration may be at most 292 years")
    return nanoseconds / 10**9


def _why_not(text: str) -> str:
    if re.fullmatch(_NUMBER, text):
        return f"{text!r} has no unit. Write {text}s for seconds or {text}m for minutes"
    if re.match(r"-[0-9.]", text):
        return f"{text!r} is negative. Leave out the minus sign"
    if long := re.fullmatch(r"([0-9]+) ?(d(?:ays?)?|w(?:eeks?)?)", text):
        return f"the largest unit is d. Write {int(long[1]) * (7 if long[2][0] == 'w' else 1)}d"
    return f"{text!r} is not a duration. Write it like 500ms, 90s or 1h30m"


def format_duration(seconds: float) -> str:
    nanoseconds = round(abs(seconds) * 10**9)
    if nanoseconds == 0:
        return "0s"
    sign = "-" if seconds < 0 else ""
    if nanoseconds < _NANOSECONDS["s"]:
        return sign + _in_unit(nanoseconds, "ms")
    rest = nanoseconds % _NANOSECONDS["m"]
    minutes = nanoseconds % _NANOSECONDS["h"] - rest
    hours = nanoseconds - minutes - rest
    # People write 48h, but 30d.
    if nanoseconds >= 7 * _NANOSECONDS["d"] and not nanoseconds % _NANOSECONDS["d"]:
        return sign + _in_unit(nanoseconds, "d")
    parts = ((hours, "h"), (minutes, "m"), (rest, "s"))
    return sign + "".join(_in_unit(amount, unit) for amount, unit in parts if amount)


def _in_unit(nanoseconds: int, unit: str) -> str:
    return f"{Decimal(nanoseconds) / _NANOSECONDS[unit]:f}{unit}"
