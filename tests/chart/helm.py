"""Runs the real Helm on the chart."""

import json
import os
import subprocess
from pathlib import Path

import yaml

from cloudctl.sandbox.binaries import find_binaries

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "cloudctl"


class HelmError(Exception):
    pass


class Manifests(list):
    def all(self, *kinds):
        return [each for each in self if each["kind"] in kinds]

    def one(self, *kinds):
        (only,) = self.all(*kinds)
        return only

    @property
    def workload(self):
        return self.one("DaemonSet", "Deployment")

    @property
    def pod(self):
        return self.workload["spec"]["template"]

    @property
    def container(self):
        return self.pod["spec"]["containers"][0]

    @property
    def config_text(self):
        (text,) = [m["data"]["config.yaml"] for m in self.all("ConfigMap") if "config.yaml" in m["data"]]
        return text


class Helm:
    """`values` is a dict, or YAML as a user would type it. `preset` names a values file of the chart."""

    def __init__(self, home, kubeconfig=os.devnull):
        self._binary = find_binaries("helm")["helm"]
        # Helm ends within a second, and would spend half of that on collecting garbage.
        self._environment = {
            "HOME": str(home),
            "KUBECONFIG": str(kubeconfig),
            "GOGC": "off",
            "GOMAXPROCS": "1",
        }
        self._installed = set()
        self._rendered = {}

    def run(self, *arguments, values=None, preset=None):
        files = ["-f", CHART / f"values-{preset}.yaml"] if preset else []
        if values is not None:
            files += ["-f", "-"]
        result = subprocess.run(
            [self._binary, *arguments, *files],
            input=values if isinstance(values, str) else json.dumps(values),
            env=self._environment,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        if result.returncode:
            raise HelmError(result.stderr + result.stdout)
        return result.stdout

    def render(self, values=None, preset=None):
        key = repr(values), preset
        if key not in self._rendered:
            command = ["template", "cloudctl", CHART, "-n", "kube-system"]
            self._rendered[key] = self.run(*command, values=values, preset=preset)
        return Manifests(filter(None, yaml.load_all(self._rendered[key], yaml.CSafeLoader)))

    def install(self, values=None, preset=None, *, release="cloudctl", namespace="kube-system", flags=()):
        """Installs or upgrades, and returns the notes."""
        command = ["upgrade", "--install", release, CHART, "-n", namespace, *flags]
        # The API server refuses an unknown field itself, and Helm's own check would double the cost.
        command += ["--server-side=true", "--disable-openapi-validation"]
        notes = self.run(*command, values=values, preset=preset)
        self._installed.add((release, namespace))
        return notes

    def uninstall_all(self):
        while self._installed:
            release, namespace = self._installed.pop()
            self.run("uninstall", release, "-n", namespace)
