"""`cloudctl queue-template`"""

from pathlib import Path


def queue_template() -> None:
    """Print CloudFormation for the interruption queue.

    It makes the queue, its policy and the EventBridge rules that feed it. The queue takes the stack's name.
    Make one stack for each installation, and set interruptions.queueUrl to its output QueueUrl.

    \b
    Examples:
      cloudctl queue-template > queue.yaml
      aws cloudformation deploy --template-file queue.yaml \\
        --stack-name cloudctl-prod
    """
    print(Path(__file__).with_suffix(".yaml").read_text(), end="")
