"""The config's `notifications` section."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from cloudctl.config import values
from cloudctl.config.problems import ConfigProblem
from cloudctl.config.section import Section

# Each has a thread and a queue.
MAX_WEBHOOKS = 10
_PATH = "[^:]*"
_VARIABLE = "(?:[A-Za-z_][-.A-Za-z0-9_]*)?"


def _matching(pattern: str, problem: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(problem)  # the text may be the URL itself, so it is not quoted
        return text

    return AfterValidator(check)


UrlFile = Annotated[
    str,
    # Go's regexp has no lookahead, so the chart lets a URL with no scheme pass.
    _matching(
        rf"(?![\w-]+\.[\w.-]+/){_PATH}",
        "this looks like a URL, which is a secret. Give the full path of a file that holds it",
    ),
    values.described("string", "path", pattern=f"^{_PATH}$"),
]
UrlEnv = Annotated[
    str,
    _matching(_VARIABLE, "this is not a variable's name. Write it like CHAT_URL, with no $"),
    values.described("string", "name", pattern=f"^{_VARIABLE}$"),
]


class Webhook(Section):
    url_file: UrlFile = Field(
        default="", description="A file that holds the URL. It is read for each message, so it can change."
    )
    url_env: UrlEnv = Field(default="", description="An environment variable that holds the URL.")
    format: Literal["slack", "json"] = Field(
        default="slack", description="`slack` is a text for people, and `json` is for programs."
    )
    level: Literal["info", "warning"] = Field(
        default="info", description="With `warning` it gets only failures and problems."
    )

    @property
    def source(self) -> str:
        """It names the webhook wherever the URL must not."""
        return self.url_file or f"${self.url_env}"

    def _conflicts(self) -> Iterator[ConfigProblem]:
        if self.url_file and self.url_env:
            yield ConfigProblem(("urlEnv",), "a webhook takes urlFile or urlEnv, not both. Remove one")
        elif not (self.url_file or self.url_env):
            yield ConfigProblem((), "the webhook has no URL. Add urlFile or urlEnv")


class NotificationsConfig(Section):
    reloadable = True

    webhooks: tuple[Webhook, ...] = Field(
        default=(), description=f"Where the history and the problems are posted. At most {MAX_WEBHOOKS}."
    )

    def _conflicts(self) -> Iterator[ConfigProblem]:
        if len(self.webhooks) > MAX_WEBHOOKS:
            yield ConfigProblem(("webhooks",), f"there are over {MAX_WEBHOOKS}. Remove some")
