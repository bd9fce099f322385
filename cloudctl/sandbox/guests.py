"""Images, and what runs inside an instance."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

DEFAULT_IMAGE = "ami-0123456789abcdef0"

Flaw = Literal["", "never-ready", "never-joins", "pods-never-start"]


class Member(NamedTuple):
    """An instance, and the name of its Node."""

    name: str
    instance: str


class StoredImage(NamedTuple):
    name: str
    flaw: Flaw


@dataclass
class Guest:
    user_data: str = ""
    labels: dict[str, str] = field(default_factory=dict)  # for its Node
    console: str = ""
    reboots: int = 0
