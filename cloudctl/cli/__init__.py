"""A file for each command. Each imports what it needs only when it runs, so that --help is quick."""

import io
import os
import signal
import sys

from cloudctl.model.errors import CloudctlError, ConfigError
from cloudctl.model.text import printable_lines


def write_utf8() -> None:
    """For output that is a file, whose values must be exact in any locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def kubectl_plugin() -> None:
    main("kubectl cloudctl")


def kubectl_completion() -> None:
    from cloudctl.cli.completion import ask_as_bash_does

    ask_as_bash_does(sys.argv[1:])
    main()


def main(called: str = "cloudctl") -> None:
    from cloudctl.runtime.memory import tune_for_any_command

    tune_for_any_command()

    from cloudctl.cli.app import app
    from cloudctl.cli.completion import REQUEST_VARIABLE, prepare_to_complete

    prepare_to_complete()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A tag may hold a character that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name=called, complete_var=REQUEST_VARIABLE)
        finally:
            sys.stdout.flush()
    except CloudctlError as error:
        print(f"error: {printable_lines(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        # Or Python would fail again as it flushes stdout on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
