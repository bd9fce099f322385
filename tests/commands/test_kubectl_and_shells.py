"""`kubectl cloudctl` with the real kubectl, and completion with the real bash."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from cloudctl.cli.options import with_command_first
from cloudctl.sandbox.binaries import find_binaries

ARN = "arn:aws:eks:us-east-1:123456789012:cluster/prod"
SCRIPTS = {"bash": "complete -o default", "zsh": "#compdef cloudctl", "fish": "complete --command cloudctl"}


@pytest.fixture
def kubeconfig(control_plane, tmp_path):
    """Only the context `ARN` leads to the cluster, and it is not the current one."""
    whole = yaml.safe_load(control_plane.kubeconfig.read_text())
    working = whole["contexts"][0]["context"]
    whole["clusters"].append({"name": "nowhere", "cluster": {"server": "https://127.0.0.1:1"}})
    whole["contexts"] = [
        {"name": ARN, "context": working},
        {"name": "nowhere", "context": working | {"cluster": "nowhere"}},
    ]
    (tmp_path / "kubeconfig").write_text(json.dumps(whole | {"current-context": "nowhere"}))
    return tmp_path / "kubeconfig"


@pytest.fixture
def run(kubeconfig, tmp_path):
    path = os.pathsep.join((str(Path(sys.executable).parent), os.defpath))
    environment = os.environ | {"PATH": path, "KUBECONFIG": str(kubeconfig), "HOME": str(tmp_path)}
    return lambda *command: subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=100
    )


@pytest.fixture
def kubectl(run):
    return lambda *words: run(find_binaries("kubectl")["kubectl"], *words)


@pytest.fixture
def tab(run, cloudctl):
    """Takes the words as bash splits them, and gives all that the user would be shown."""
    script = cloudctl("--show-completion", "bash").out
    press = 'COMP_WORDS=(cloudctl "$@"); COMP_CWORD=$#; _cloudctl_completion cloudctl; echo "${COMPREPLY[@]}"'

    def tab(*words):
        result = run("bash", "-c", f"{script}\n{press}", "bash", *words)
        return (result.stdout + result.stderr).split()

    return tab


def test_kubectl_runs_it_with_options_on_either_side_of_the_command(kubectl, rig):
    rig().settle().publish()
    assert kubectl("cloudctl", "--help").stdout.startswith("Usage: kubectl cloudctl [OPTIONS]")
    result = kubectl("cloudctl", "--context", ARN, "status", "-n", "kube-system", "-o", "json", "--exit-code")
    assert json.loads(result.stdout)["published"]
    assert kubectl("cloudctl", "-n", "other", "status", f"--context={ARN}", "--exit-code").returncode == 3


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("-n a --context=b retire x", "retire -n a --context=b x"),
        ("--context status history", "history --context status"),
        ("retire -n a x", "retire -n a x"),
        ("--context b -- retire x", "--context b -- retire x"),
        ("--context", "--context"),
    ],
)
def test_no_option_before_the_command_is_lost(typed, meant):
    assert with_command_first(typed.split()) == meant.split()


def test_kubectl_completes_it(kubectl, join):
    join("web-1")
    join("db-1")
    assert kubectl("__complete", "cloudctl", "--context", ARN, "explain", "w").stdout.split() == [
        "web-1",
        ":0",
    ]


@pytest.mark.parametrize(("shell", "mark"), SCRIPTS.items())
def test_the_script_is_for_the_shell_that_is_named(cloudctl, monkeypatch, shell, mark):
    monkeypatch.setattr("shellingham.detect_shell", lambda: ("pwsh", ""))
    assert mark in cloudctl("--show-completion", shell).out


def test_with_no_name_it_is_for_the_shell_that_runs_it(run):
    assert SCRIPTS["bash"] in run("bash", "-c", "cloudctl --show-completion; true").stdout


def test_an_unknown_shell_is_refused(cloudctl, monkeypatch):
    monkeypatch.setattr("shellingham.detect_shell", lambda: ("tcsh", ""))
    for words in (["--show-completion", "tcsh"], ["--show-completion"]):
        result = cloudctl(*words)
        assert result.status == 2
        assert "fish" in result.err


def test_it_installs_the_script_of_the_shell_that_is_named(cloudctl, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cloudctl("--install-completion", "fish").status == 0
    assert SCRIPTS["fish"] in (tmp_path / ".config/fish/completions/cloudctl.fish").read_text()


def test_node_names_come_from_the_cluster_that_the_line_names(tab, join, control_plane):
    join("web-1")
    join("db-1")
    split_by_bash = ARN.replace(":", " : ").split()
    assert tab("explain", "--context", "=", *split_by_bash, "") == ["db-1", "web-1"]
    assert tab("explain", "--kubeconfig", str(control_plane.kubeconfig), "node/w") == ["node/web-1"]


@pytest.mark.parametrize("words", [["history"], ["retire", "db-1"]], ids=lambda each: each[0])
def test_the_other_commands_that_take_nodes_complete_them(tab, join, words):
    join("web-1")
    assert tab(*words, "--context", ARN, "w") == ["web-1"]


def test_a_cluster_that_refuses_gives_nothing(tab, join):
    join("web-1")
    assert tab("explain", "") == []


def test_a_noisy_plugin_and_a_cluster_that_hangs_give_nothing(tab, kubeconfig):
    credential = {"apiVersion": "client.authentication.k8s.io/v1", "status": {"token": "t"}}
    plugin = {
        "apiVersion": credential["apiVersion"],
        "interactiveMode": "Never",
        "command": "sh",
        "args": ["-c", 'echo "Please log in" >&2; echo "$0"', json.dumps(credential)],
    }
    whole = json.loads(kubeconfig.read_text())
    whole["users"][0]["user"] = {"exec": plugin}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        whole["clusters"][-1]["cluster"]["server"] = f"https://127.0.0.1:{silent.getsockname()[1]}"
        kubeconfig.write_text(json.dumps(whole))
        assert tab("explain", "") == []
