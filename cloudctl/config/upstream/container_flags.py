"""The flags that a container would start upstream with."""

import re
from collections.abc import Sequence
from pathlib import Path

from cloudctl.config.problems import excerpt
from cloudctl.config.upstream.command_line import Flags, parse_flags
from cloudctl.config.upstream.known_flags import NO_EFFECT
from cloudctl.config.upstream.manifest import Container
from cloudctl.model.errors import ConfigError

_REFERENCE = re.compile(r"\$\$|\$\(([^)$]*)\)")
# Both are far beyond any real manifest, and bound the work on a wrong one.
_MAX_WORDS, _MAX_TEXT = 500, 128 << 10
# Stands for the $ of a reference that has no value. Unicode keeps this character out of text.
_UNKNOWN = "\uffff"
_SHELL = re.compile(r"(?:.*/)?(?:ba|da|a|z)?sh|-[a-z]*c")
_PROGRAM = re.compile(r"(?:[./]\S*)?/(?:aws-)?cloud-controller-manager")


def container_flags(container: Container, replacements: Flags) -> Flags:
    """Each of `replacements` takes the place of the container's flag of that name."""
    try:
        flags = parse_flags(_after_the_program(_expanded(container)))
        for name in flags.keys() - replacements.keys() - NO_EFFECT.keys():
            _refuse_what_only_the_pod_has(name, flags[name])
    except ConfigError as error:
        lines = str(error).replace(ascii(_UNKNOWN).strip("'"), "$").splitlines()
        raise ConfigError("\n".join(f"{container.origin}: {line}" for line in lines)) from None
    return flags | replacements


def _expanded(container: Container) -> list[str]:
    """As the kubelet does: `$(NAME)` is a variable of `env`, which may use earlier ones, and `$$` is `$`."""
    if len(container.words) > _MAX_WORDS:
        raise ConfigError(f"the container has over {_MAX_WORDS} arguments. Check that it is the right file")
    known: dict[str, str] = {}
    filled_in = 0

    def value_of(found: re.Match[str]) -> str:
        nonlocal filled_in
        value = "$" if found[1] is None else known.get(found[1], f"{_UNKNOWN}({found[1]})")
        filled_in += len(value)  # variables that repeat each other double at each step
        if filled_in > _MAX_TEXT:
            raise ConfigError("its variables expand to over 128 KiB. Give the flags themselves")
        return value

    for name, value in container.env:
        known[name] = f"{_UNKNOWN}({name})" if value is None else _REFERENCE.sub(value_of, value)
    return [_REFERENCE.sub(value_of, word) for word in container.words]


def _after_the_program(words: Sequence[str]) -> Sequence[str]:
    has_program = bool(words) and not words[0].startswith("-")
    # A launcher, such as go-runner, has flags of its own before the program's path.
    start = next((at + 1 for at, word in enumerate(words) if has_program and _PROGRAM.fullmatch(word)), None)
    if any(map(_SHELL.fullmatch, words[: start or 2])):
        raise ConfigError(
            "a shell starts the program, so its flags are known only once the script runs. Copy them from "
            "the script: cloudctl import -- --cloud-provider=aws ..."
        )
    flags = words[start or int(has_program) :]
    for word in flags:
        if _UNKNOWN in word and not word.startswith("--") and not _follows_a_flag(word, flags):
            raise ConfigError(f"{_explain_unknown(word)}. Write the flag itself in its place")
    return flags


def _follows_a_flag(word: str, words: Sequence[str]) -> bool:
    return bool(re.fullmatch("-[^=]+", ["", *words][words.index(word)]))


def _refuse_what_only_the_pod_has(name: str, values: list[str]) -> None:
    for value in values:
        if _UNKNOWN in value:
            raise ConfigError(f"--{name}: {_explain_unknown(value)}. Add --{name}=VALUE after the file")
    if name == "cloud-config" and values[-1] and not Path(values[-1]).exists():
        raise ConfigError(
            f"--cloud-config: {excerpt(values[-1])} is in the pod, not here. Copy it, and add "
            "--cloud-config=COPY after the file"
        )


def _explain_unknown(text: str) -> str:
    reference = text.partition(_UNKNOWN)[2].partition(")")[0]
    return f"the manifest does not give the value of {excerpt(f'${reference})')}"
