"""Makes text that others wrote safe to show. Pure."""

import unicodedata

# Persian, the Indic scripts and emoji are spelt with these, and they move nothing.
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"


def printable(value: object) -> str:
    """One line, with an escape in place of each character that could act on a terminal or reorder text."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(each if _is_harmless(each) else repr(each)[1:-1] for each in text)


def printable_lines(value: object) -> str:
    """The later lines are indented, so that none can pass for a message of its own."""
    return "\n  ".join(map(printable, str(value).split("\n")))


def _is_harmless(character: str) -> bool:
    return character.isprintable() or character in _JOINERS or unicodedata.category(character) == "Zs"
