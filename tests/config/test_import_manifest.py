"""`import FILE`"""

import json
import sys
from pathlib import Path

import pytest
import yaml

from cloudctl.cli import main
from cloudctl.config.upstream import import_config
from cloudctl.model.errors import ConfigError

PROGRAM = "/bin/aws-cloud-controller-manager"
FLAGS = ["--cloud-provider=aws", "--controllers", "tagging", "--tags=team=0042", "--cluster-cidr=10.0.0.0/8"]
SIDECAR = {"name": "proxy", "image": "example.com/proxy", "args": ["--listen=:8443"]}
ACCOUNT = {"kind": "ServiceAccount", "metadata": {"name": "cloud-controller-manager"}}
FROM_SECRET = {"name": "T", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}


def container(*args, **more):
    return {"name": "main", "image": "example.com/cloud-controller-manager:v1", "args": list(args), **more}


def pod(*containers):
    return {"kind": "Pod", "spec": {"containers": list(containers)}}


def workload(*containers, kind="DaemonSet"):
    return {"kind": kind, "spec": {"template": {"spec": {"containers": list(containers)}}}}


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(*documents, name="upstream.yaml"):
        is_text = isinstance(documents[0], str)
        Path(name).write_text(documents[0] if is_text else yaml.safe_dump_all(documents))
        return name

    return save


@pytest.fixture
def run_import(monkeypatch, capsys):
    """The exit status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cloudctl", "import", *arguments])
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code, *capsys.readouterr()

    return run


def tags(*arguments):
    return yaml.safe_load(import_config(arguments).yaml)["tagging"]["tags"]


@pytest.mark.parametrize(
    "documents",
    [
        [workload(container(*FLAGS))],
        [workload(container(*FLAGS[1:], command=[PROGRAM, FLAGS[0]]), kind="Deployment")],
        [pod(container(command=[PROGRAM, *FLAGS]))],
        [pod(container(PROGRAM, *FLAGS))],
        [pod(container("--log-file=/log", "--also-stdout", PROGRAM, *FLAGS, command=["/go-runner"]))],
        [ACCOUNT, None, workload(SIDECAR), workload(SIDECAR, container(*FLAGS))],
        [{"kind": "List", "items": [ACCOUNT, workload(container(*FLAGS)), pod(container(*FLAGS))]}],
        [pod(SIDECAR, container(*FLAGS, image="example.com/mirror:1", command=["/ccm"]))],
        [json.dumps(workload(container(*FLAGS)), indent="\t")],
    ],
    ids=["args", "both", "command", "program in args", "launcher", "documents", "list", "renamed", "json"],
)
def test_a_manifest_equals_its_flags(save, documents):
    assert import_config([save(*documents)]) == import_config(FLAGS)


def test_a_flags_value_is_not_taken_for_the_program(save):
    lease = ["--leader-elect-resource-name", "aws-cloud-controller-manager"]
    assert tags(save(pod(container("--tags=a=b", *lease, command=["/ccm"])))) == {"a": "b"}


def test_variables_are_expanded_as_the_kubelet_does(save):
    env = [{"name": "A", "value": "web"}, {"name": "B", "value": "$(A)-1"}, FROM_SECRET]
    path = save(pod(container("--tags=a=$(B),b=$$(A)", "--cluster-name", "$(T)", env=env)))
    assert tags(path) == {"a": "web-1", "b": "$(A)"}


def test_a_flag_after_the_file_replaces_the_manifests(save):
    path = save(pod(container("--tags=a=$(T)", "--cloud-config=/in/the/pod", env=[FROM_SECRET])), name="ds")
    save("[Global]\nKubernetesClusterID=prod", name="cloud.conf")
    config = yaml.safe_load(import_config([path, "--tags=b=c", "--cloud-config=cloud.conf"]).yaml)
    assert (config["clusterName"], config["tagging"]["tags"]) == ("prod", {"b": "c"})


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("", "there is no DaemonSet, Deployment or Pod"),
        ("args: [--v=2]", "there is no DaemonSet, Deployment or Pod"),
        ("kind: [Pod", "not valid YAML"),
        (pod(SIDECAR), "no container looks like cloud-provider-aws .* proxy \\(line 4\\)"),
        (pod(container("--v=2"), container("--v=4")), "their arguments differ"),
        (pod(container(f"exec {PROGRAM} --v=2", command=["/bin/sh", "-c"])), "a shell starts the program"),
        (pod(container("-ec", f"{PROGRAM} $FLAGS")), "a shell starts the program"),
        (pod(container("--tags=a=$(T)", env=[FROM_SECRET])), r"value of \$\(T\). Add --tags=VALUE"),
        (pod(container("--tags", "a=$(NONE)")), r"value of \$\(NONE\). Add --tags=VALUE"),
        (pod(container("--v=2", "$(MORE)")), r"value of \$\(MORE\). Write the flag itself"),
        (pod(container("--leader-elect=$(ON)")), r"--leader-elect: '\$\(ON\)' is not a boolean"),
        (pod(container("--cloud-config=/in/the/pod")), "is in the pod, not here. .* --cloud-config=COPY"),
        (pod(container("--tgas=a=b")), "Did you mean --tags"),
        (pod(container() | {"args": "--v=2"}), "args: expected a list"),
        (pod(container({"--tags=a": "b"})), "expected a single value"),
    ],
)
def test_refused(save, document, message):
    with pytest.raises(ConfigError, match=rf"^upstream\.yaml:.*{message}"):
        import_config([save(document)])


def test_what_is_not_a_flag_gets_a_note(save):
    env = [{"name": "AWS_REGION", "value": "us-east-1"}, {"name": "TZ", "value": "UTC"}]
    variable, no_flags = import_config([save(pod(container(env=env)))]).notes
    assert "AWS_REGION is not imported" in variable
    assert "has no flags" in no_flags


@pytest.mark.parametrize("arguments", [["no-such-file.yaml"], ["no-such-file"], ["no-such.json", "--v=2"]])
def test_a_missing_file_exits_2(run_import, arguments):
    status, out, errors = run_import(*arguments)
    assert status == 2
    assert out == ""
    assert f"{arguments[0]}: there is no such file" in errors


def test_a_pasted_command_may_start_with_any_program():
    assert import_config([PROGRAM]) == import_config([])
    renamed = import_config(["/no/such/ccm", *FLAGS])
    assert renamed.yaml == import_config(FLAGS).yaml
    assert renamed.notes == ["/no/such/ccm is taken for the program's name, and is not read"]


def test_an_override_that_is_kept_is_not_called_left_out(save, run_import):
    save('[ServiceOverride "a"]\nService=ec2\nRegion=us-east-1\nURL=https://a.example', name="cloud.conf")
    _, out, errors = run_import("--controllers=tagging", "--cloud-config=cloud.conf")
    assert yaml.safe_load(out)["aws"]["serviceEndpoints"] == {"ec2": "https://a.example"}
    assert errors.startswith("note: cloud.conf:4: URL: no region is set")
    assert "left out" not in errors
