"""Runs beside the pruned packages. Each line of input names a function below, and gets a line of output."""

import json
import os
import sys
import traceback
from pathlib import Path
from typing import get_args

from cloudctl.aws.clients import BotocoreSession
from cloudctl.aws.session import AwsSession, Service
from cloudctl.config.schema import AwsConfig
from cloudctl.kube.credentials import ClusterRef
from cloudctl.kube.proxies import proxy_for
from cloudctl.kube.transport import Transport
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.telemetry import Metrics


def aws_identity(**config):
    return AwsSession(AwsConfig.model_validate(config), Metrics(), Clock()).identity().arn


def aws_services():
    """Those that the daemon can make a client for, and all that are there."""
    session = BotocoreSession()
    made = [session.create_client(name, region_name="us-east-1") for name in get_args(Service)]
    return [client.meta.service_model.service_name for client in made], session.get_available_services()


def refresh_login():
    client = BotocoreSession().create_client("signin", region_name="us-east-1")
    request = {"clientId": "arn:aws:signin:::devtools/same-device", "grantType": "refresh_token"}
    return client.create_o_auth2_token(tokenInput=request | {"refreshToken": "r"})["tokenOutput"]


def kube_answer(kubeconfig):
    return Transport(ClusterRef(Path(kubeconfig)), Clock()).get("/version").decode()


def proxy(server, **environment):
    return proxy_for(server, "", environment)


def has_kubernetes_models():
    import kubernetes.client

    try:
        return bool(kubernetes.client.V1Node)
    except ImportError:
        return False


if __name__ == "__main__":
    for line in sys.stdin:
        function, environment, arguments = json.loads(line)
        os.environ.clear()
        os.environ.update(environment)
        try:
            answer = {"result": globals()[function](**arguments)}
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), flush=True)
