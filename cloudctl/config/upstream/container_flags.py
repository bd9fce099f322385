"""The flags that a container would start upstream with."""

import re
from itertools import pairwise
from pathlib import Path

from cloudctl.config.problems import excerpt
from cloudctl.config.upstream.command_line import Flags, parse_flags
from cloudctl.config.upstream.known_flags import NO_EFFECT
from cloudctl.config.upstream.manifest import Container
from cloudctl.model.errors import ConfigError

_REFERENCE = re.compile(r"\$\$|\$\(([^)$]*)\)")
_UNEXPANDED = re.compile(r"\$\([^)$]*\)")
# Both are far beyond any real manifest, and bound the work on a wrong one.
_MAX_WORDS, _MAX_TEXT = 500, 128 << 10
_SHELL = re.compile(r"(?:.*/)?(?:ba|da|a|z)?sh|-[a-z]*c")
_PROGRAM = re.compile(r"(?:[./]\S*)?/(?:aws-)?cloud-controller-manager")


def container_flags(container: Container, replacements: Flags) -> Flags:
    """Each of `replacements` takes the place of the container's flag of that name."""
    words, unknown = _expanded(container)
    words = _after_the_program(container, words)

    def refuse_unknown(text: str, start: str, fix: str) -> None:
        if reference := next((each for each in _UNEXPANDED.findall(text) if each in unknown), None):
            raise _error(
                container, f"{start}the manifest does not give the value of {excerpt(reference)}. {fix}"
            )

    for before, word in pairwise(["", *words]):
        if not word.startswith("--") and not re.fullmatch("-[^=]+", before):
            refuse_unknown(word, "", "Write the flag itself in its place")
    flags = parse_flags(words, container.place)
    for name, values in flags.items():
        if name in replacements or name in NO_EFFECT:
            continue
        for value in values:
            refuse_unknown(value, f"--{name}: ", f"Add --{name}=VALUE after the file")
        if name == "cloud-config" and values[-1] and not Path(values[-1]).exists():
            raise _error(
                container,
                f"--cloud-config: {excerpt(values[-1])} is in the pod, not here. Copy it, and add "
                "--cloud-config=COPY after the file",
            )
    return flags | replacements


def _expanded(container: Container) -> tuple[list[str], set[str]]:
    """The words, and the references that stay in them because the manifest gives no value.

    As the kubelet does: `$(NAME)` is a variable of `env`, which may use earlier ones, and `$$` is `$`.
    """
    if len(container.words) > _MAX_WORDS:
        raise _error(
            container, f"the container has over {_MAX_WORDS} arguments. Check that it is the right file"
        )
    known: dict[str, str | None] = {}
    unknown: set[str] = set()
    filled_in = 0

    def value_of(found: re.Match[str]) -> str:
        nonlocal filled_in
        value = "$" if found[1] is None else known.get(found[1])
        if value is None:
            unknown.add(value := found[0])
        filled_in += len(value)  # variables that repeat each other double at each step
        if filled_in > _MAX_TEXT:
            raise _error(container, "its variables expand to over 128 KiB. Give the flags themselves")
        return value

    for name, value in container.env:
        known[name] = value and _REFERENCE.sub(value_of, value)
    return [_REFERENCE.sub(value_of, word) for word in container.words], unknown


def _after_the_program(container: Container, words: list[str]) -> list[str]:
    has_program = bool(words) and not words[0].startswith("-")
    # A launcher, such as go-runner, has flags of its own before the program's path.
    start = next((at + 1 for at, word in enumerate(words) if has_program and _PROGRAM.fullmatch(word)), None)
    if any(map(_SHELL.fullmatch, words[: start or 2])):
        raise _error(
            container,
            "a shell starts the program, so its flags are known only once the script runs. Copy them from "
            "the script: cloudctl import -- --cloud-provider=aws ...",
        )
    return words[start or int(has_program) :]


def _error(container: Container, problem: str) -> ConfigError:
    return ConfigError(f"{container.place}: {problem}")
