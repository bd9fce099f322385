"""`cloudctl queue-template`. tests/commands/test_queue_terraform.py keeps its two templates alike."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class TemplateFormat(StrEnum):
    cloudformation = "cloudformation"
    terraform = "terraform"


def queue_template(
    output: Annotated[
        TemplateFormat, typer.Option("--output", "-o", help="The template's language.")
    ] = TemplateFormat.cloudformation,
) -> None:
    """Print a template for the interruption queue.

    It makes the queue, its policy and the EventBridge rules that feed it. Make one for each installation, and
    set interruptions.queueUrl to the URL in its outputs. The queue takes the name of the CloudFormation
    stack, or the Terraform module's variable `name`.

    \b
    Examples:
      cloudctl queue-template > queue.yaml
      aws cloudformation deploy --template-file queue.yaml \\
        --stack-name cloudctl-prod
      cloudctl queue-template -o terraform > cloudctl-queue/main.tf
    """
    suffix = ".tf" if output is TemplateFormat.terraform else ".yaml"
    print(Path(__file__).with_suffix(suffix).read_text(), end="")
