"""`cloudctl notify`"""

from typing import Annotated

import typer

from cloudctl.cli.options import ConfigFile, Values
from cloudctl.model.errors import ConfigError


def notify(
    test: Annotated[bool, typer.Option("--test", help="Send a test message to each webhook.")] = False,
    config: ConfigFile = None,
    values: Values = None,
) -> None:
    """Try the config's webhooks.

    It reads each URL from this machine's file or variable, so run it in a pod to try what the daemon has.
    It exits 1 if a webhook fails.

    \b
    Examples:
      cloudctl notify --test --config config.yaml
      cloudctl notify --test --config /etc/cloudctl/config.yaml   # in a pod
    """
    if not test:
        raise ConfigError("add --test. The daemon sends all other messages by itself.")

    import time

    from cloudctl.cli.reading import choose_config
    from cloudctl.cli.terminal import Page
    from cloudctl.model.timestamps import format_time
    from cloudctl.notifications.messages import Sender
    from cloudctl.notifications.news import TEST
    from cloudctl.notifications.webhook import NotDelivered, post
    from cloudctl.state.history import Entry

    # It has no --from-cluster, since whoever publishes a config must not choose which of our files is read.
    chosen = choose_config(config, values, False, None, None, None, None)
    settings = chosen.config
    if not settings.notifications.webhooks:
        where = f"{chosen.origin} has" if chosen.origin else "without --config or --values there is"
        raise ConfigError(f"{where} no webhook. List them in notifications.webhooks.")
    page, failures = Page(), 0
    for webhook in settings.notifications.webhooks:
        gets = (
            "what is done to Nodes, and each problem" if webhook.level == "info" else "failures and problems"
        )
        entry = Entry(format_time(time.time(), micro=True), "", "", TEST, f"This webhook will get {gets}.")
        try:
            post(webhook, [entry], Sender(settings.cluster_name or settings.name))
        except NotDelivered as error:
            failures += 1
            page.line(f"{webhook.source}: {error}", lead="failed  ", lead_style="bold red")
        else:
            page.line(webhook.source, lead="sent    ", lead_style="green")
    if failures:
        raise typer.Exit(1)
