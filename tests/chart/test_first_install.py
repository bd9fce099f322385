"""What a new user meets: the README's commands, the refusal on EKS, and the notes."""

import re
import shlex

import pytest
import yaml

from cloudctl.controllers.registry import CONTROLLERS
from tests.chart.helm import CHART, ROOT, HelmError

EKS = "v1.34.1-eks-3025e55"
QUEUE = "https://sqs.us-east-1.amazonaws.com/123456789012/notices"
PRESET = yaml.safe_load((CHART / "values-eks.yaml").read_text())
NO_LIFECYCLE = {"config": {"lifecycle": {"enabled": False}}}


def render(renderer, version, values=None, preset=None):
    return renderer.run(
        "template", "cloudctl", CHART, "--kube-version", version, values=values, preset=preset
    )


REFUSED_ON_EKS = {
    "the defaults": ({}, None, "no pod would run"),
    "the standalone preset": ({}, "standalone", "no pod would run"),
    "only lifecycle changed": (NO_LIFECYCLE, None, "no pod would run"),
    "the older role label": (
        NO_LIFECYCLE | {"nodeRoleLabel": "node-role.kubernetes.io/master"},
        None,
        "no pod would run",
    ),
    "lifecycle left on": ({"kind": "Deployment", "nodeRoleLabel": ""}, None, "EKS deletes Nodes itself"),
    "a null that undoes the preset": ({"config": {"lifecycle": None}}, "eks", "EKS deletes Nodes itself"),
}


@pytest.mark.parametrize(("values", "preset", "cause"), REFUSED_ON_EKS.values(), ids=REFUSED_ON_EKS)
def test_eks_refuses_and_names_the_preset(renderer, values, preset, cause):
    with pytest.raises(HelmError) as refusal:
        render(renderer, EKS, values, preset)
    assert "values-eks.yaml" in str(refusal.value)
    assert cause in str(refusal.value)


ACCEPTED = {
    "a copy of the preset": (EKS, PRESET),
    "the preset where Argo CD drops the suffix": ("v1.34.1", PRESET),
    "the oldest version that is tested": ("v1.30.14-eks-3025e55", PRESET),
    "an older version": ("v1.29.15-eks-3025e55", PRESET),
    "a newer version": ("v1.40.0-eks-3025e55", PRESET),
    "a role label of the user's own": (EKS, PRESET | {"nodeRoleLabel": "node-role.kubernetes.io/system"}),
    "lifecycle asked for by name": (EKS, PRESET | {"config": {"lifecycle": {"enabled": True}}}),
    "retirement without lifecycle": (
        EKS,
        PRESET | {"config": PRESET["config"] | {"clusterName": "a", "retirement": {"enabled": True}}},
    ),
}


@pytest.mark.parametrize(("version", "values"), ACCEPTED.values(), ids=ACCEPTED)
def test_values_that_fit_eks_pass(renderer, version, values):
    assert "kind: Deployment" in render(renderer, version, values)


README_INSTALLS = {"self-managed": (0, "v1.34.1", "DaemonSet"), "EKS": (1, EKS, "Deployment")}


@pytest.mark.parametrize(("number", "version", "kind"), README_INSTALLS.values(), ids=README_INSTALLS)
def test_the_readme_installs_on_each_kind_of_cluster(renderer, tmp_path, monkeypatch, number, version, kind):
    readme = (ROOT / "README.md").read_text()
    (values,) = re.findall(r"```yaml\n(# my-values.yaml\n.*?)```", readme, re.DOTALL)
    (tmp_path / "my-values.yaml").write_text(values)
    (tmp_path / "charts").symlink_to(CHART.parent)
    monkeypatch.chdir(tmp_path)
    arguments = shlex.split(re.findall(r"^helm install (.*)", readme, re.MULTILINE)[number])
    assert f"kind: {kind}" in renderer.run("template", *arguments, "--kube-version", version)


def controllers_in_the_notes(renderer, config):
    notes = renderer.run("install", "cloudctl", CHART, "--dry-run=client", values={"config": config})
    return re.search(r"Controllers: (.*)\.", notes)[1]


OFF = {spec.name: {"enabled": False} for spec in CONTROLLERS} | {"clusterName": "a"}
ON = OFF | {spec.name: {"enabled": True} for spec in CONTROLLERS}
INTERRUPTIONS = {"interruptions": {"enabled": True, "queueUrl": QUEUE}}
NOTES = {
    "interruptions alone": (OFF | INTERRUPTIONS, "interruptions"),
    "all": (ON | INTERRUPTIONS, ", ".join(spec.name for spec in CONTROLLERS)),
    "none": (OFF, "none"),
}


@pytest.mark.parametrize(("config", "listed"), NOTES.values(), ids=NOTES)
def test_the_notes_follow_the_registry(renderer, config, listed):
    assert controllers_in_the_notes(renderer, config) == listed


EBS_KEYS = {
    "in tags": "{tags: {ebs.csi.aws.com/cluster: a}}",
    "in fromLabels": "{fromLabels: {team: CSIVolumeName}}",
    "in fromAnnotations": "{fromAnnotations: {team: kubernetes.io/created-for/pvc/name}}",
    "in a rule, in another case": "{rules: [{tags: {csivolumename: a}}]}",
}


@pytest.mark.parametrize("tagging", EBS_KEYS.values(), ids=EBS_KEYS)
def test_the_schema_refuses_a_key_of_the_ebs_driver(renderer, tagging):
    with pytest.raises(HelmError, match="'not' failed"):
        renderer.render(f"config: {{tagging: {tagging}}}")
