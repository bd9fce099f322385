"""Removes from a site-packages directory the models of AWS and Kubernetes that cloudctl never loads.

The Dockerfile runs this. tests/release/ gets credentials from each source with what is left.
"""

import shutil
import sys
from pathlib import Path

AWS_SERVICES = {
    *("autoscaling", "ec2", "sqs", "sts"),  # cloudctl calls these
    *("signin", "sso", "sso-oidc"),  # botocore calls these for credentials
}


def prune(site_packages: Path) -> None:
    for service in (site_packages / "botocore/data").iterdir():
        if service.is_dir() and service.name not in AWS_SERVICES:
            shutil.rmtree(service)
    # cloudctl uses only this package's kubeconfig loader and NO_PROXY rules. The rest is imported lazily.
    kubernetes = site_packages / "kubernetes"
    shutil.rmtree(kubernetes / "aio")
    for generated in ("client/api", "client/models"):
        for module in (kubernetes / generated).glob("*.py"):
            if module.name != "__init__.py":
                module.unlink()


if __name__ == "__main__":
    prune(Path(sys.argv[1]))
