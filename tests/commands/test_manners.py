"""How every command behaves in a shell."""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
import urllib3
import yaml

from cloudctl.cli.app import app
from cloudctl.model.node import RETIRE_LABEL
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.sandbox.playground import Mischief, _misbehave
from tests.support import forked

COMMANDS = [each.name or each.callback.__name__.replace("_", "-") for each in app.registered_commands]
COMMANDS += [each.name for each in app.registered_groups]
TAGS = {"tagging": {"tags": {"team": "core"}}}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_fits_80_columns(cloudctl, command):
    result = cloudctl(command, "--help")
    assert re.search(rf"Examples:\n +cloudctl {command}", result.out)
    assert max(map(len, result.out.splitlines())) <= 80


def test_the_list_of_commands_cuts_no_summary_short(cloudctl):
    listed = cloudctl("--help").out.partition("Commands:\n")[2].splitlines()
    assert len(listed) == len(COMMANDS)
    assert [line for line in listed if line.endswith("...")] == []


def test_an_optional_argument_has_one_pair_of_brackets(cloudctl):
    assert cloudctl("history", "--help").out.splitlines()[0].endswith("[OPTIONS] [NODE]")


def test_help_loads_nothing_slow_and_the_daemon_nothing_of_the_sandbox():
    for module, unwanted in (
        ("cloudctl.cli.app", {"botocore", "kubernetes", "pydantic", "structlog", "urllib3"}),
        ("cloudctl.daemon", {"moto", "cloudctl.sandbox"}),
    ):
        code = f"import sys, {module}; print(*sys.modules)"
        loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
        assert module in loaded
        assert unwanted.isdisjoint(loaded)


def test_shell_completion(spawn):
    words = {"_CLOUDCTL_COMPLETE": "complete_bash", "COMP_WORDS": "cloudctl c", "COMP_CWORD": "1"}
    assert sorted(spawn(env=os.environ | words).communicate()[0].split()) == ["check", "coverage"]


def test_import_prints_the_config_and_says_what_it_left_out(cloudctl):
    result = cloudctl(
        "import", "--", "--controllers=tagging", "--tags", "team=0042", "--configure-cloud-routes=false"
    )
    assert yaml.safe_load(result.out)["tagging"]["tags"] == {"team": "0042"}
    assert "left out: --configure-cloud-routes" in result.err
    assert cloudctl("import", "--controllers=service").status == 2


@pytest.mark.parametrize(
    "command", [["plan"], ["explain", "a"], ["coverage"], ["check"]], ids=lambda each: each[0]
)
def test_a_failure_names_its_cause(cloudctl, control_plane, join, monkeypatch, command):
    join("a")
    nowhere = str(control_plane.write_kubeconfig(server="https://127.0.0.1:1"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    without_aws = 0 if command[0] == "explain" else 1  # it still shows what the cluster knows
    for options, config, status, cause in (
        ([], TAGS, without_aws, "no AWS credentials were found"),
        (["--kubeconfig", nowhere], TAGS, 1, "cannot reach the API server at https://127.0.0.1:1"),
        ([], {"tagging": {"tag": {}}}, 2, "config.yaml:1: tagging.tag"),
        (["--no-such-flag"], TAGS, 2, "No such option"),
    ):
        result = cloudctl(*command, *options, config=config)
        assert result.status == status
        assert cause in result.words + result.err


@pytest.fixture
def plan_command(control_plane, join, config_file):
    join()
    return ["plan", "--config", config_file(TAGS), "--kubeconfig", str(control_plane.daemon_kubeconfig)]


@pytest.fixture
def plan(spawn, plan_command):
    return lambda **options: spawn(*plan_command, **options)


@pytest.mark.parametrize("action", ["DescribeTags", "DescribeInstances"])
def test_ctrl_c_ends_it_at_once_with_no_traceback(plan, ec2, action):
    ec2.faults.hang(action, seconds=60)
    process = plan(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: ec2.count(action), "the call")
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=15)[1].strip(), process.returncode) == ("", 130)


@pytest.mark.parametrize("output", ["table", "json"])
def test_a_closed_pipe_shows_no_traceback(plan_command, output):
    process = forked.Piped([*plan_command, "-o", output], os.environ)
    process.stdout.close()
    assert process.stderr.read() == ""
    process.kill()


@pytest.mark.parametrize("no_color", ["", "1"])
def test_on_a_terminal_there_is_progress_and_colour_unless_it_is_refused(plan, no_color):
    reader, terminal = pty.openpty()
    plan(stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm", "NO_COLOR": no_color})
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(reader, "rb", buffering=0) as screen:
        while data := screen.read(4096):
            shown += data
    assert b"Planning tagging" in shown
    assert b"1 to tag" in shown
    assert bool(re.search(rb"\x1b\[[\d;]+m", shown)) == (not no_color)


def test_in_a_pipe_there_is_neither(plan_command):
    result = forked.run(plan_command, os.environ | {"FORCE_COLOR": "1"})
    assert "1 to tag" in result.stdout
    assert "\x1b" not in result.stdout
    assert result.stderr == ""


def test_the_demo_passes(spawn):
    process = spawn("sandbox", "--demo")
    out, err = process.communicate()
    assert process.returncode == 0, out + err
    assert "Every step passed" in out
    assert "its instance has Team=payments and CostCenter=4100" in out
    assert "the volume has Team=search and CostCenter=4200" in out
    assert "InterruptionDrained" in out


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (["plan"], r"'\xe9\u65e5'"),
        (["explain", "a"], r"\xe9\u65e5"),
        (["coverage", "-o", "csv"], '"é日"'),
    ],
    ids=["plan", "explain", "csv"],
)
def test_a_tag_that_the_locale_lacks_is_escaped_but_exact_in_a_file(
    spawn, control_plane, join, config_file, command, shown
):
    join("a")
    config = config_file({"tagging": {"tags": {"k": "é日"}}})
    environment = os.environ | {
        "PYTHONIOENCODING": "ascii",
        "KUBECONFIG": str(control_plane.daemon_kubeconfig),
    }
    out, err = spawn(*command, "--config", config, env=environment, encoding="utf-8").communicate()
    assert shown in out
    assert [line for line in err.splitlines() if not line.startswith("note: left out: ")] == []


def test_an_imported_config_is_utf8_in_any_locale(spawn):
    environment = os.environ | {"PYTHONIOENCODING": "latin-1", "PYTHONUTF8": "1"}
    process = spawn("import", "--controllers=tagging", "--tags=k=é日", env=environment, encoding="utf-8")
    assert yaml.safe_load(process.communicate()[0])["tagging"]["tags"] == {"k": "é日"}


@pytest.mark.parametrize("command", COMMANDS)
def test_h_is_short_for_help(cloudctl, command):
    assert cloudctl(command, "-h") == cloudctl(command, "--help")


@pytest.mark.parametrize("command", [["plan"], ["explain", "a"]], ids=lambda each: each[0])
def test_deciding_on_the_default_config_is_pointed_out(cloudctl, join, command):
    join("a")
    assert "this is for the default config" in cloudctl(*command).err
    assert cloudctl(*command, config={}).err == ""


def test_the_summary_names_retirement_and_not_its_step(cloudctl, join):
    join(labels={RETIRE_LABEL: "true"})
    config = {"clusterName": "c", "retirement": {"enabled": True}}
    assert "Plan: 1 for retirement;" in cloudctl("plan", config=config).words


def test_the_sandboxs_shares_are_of_all_calls(cloudctl, ec2):
    assert cloudctl("sandbox", "--throttle", "0.6", "--errors", "0.6").status == 2
    _misbehave(ec2, Mischief(throttle_share=0.5, error_share=0.5))
    for _ in range(60):
        urllib3.request(
            "POST",
            ec2.environment()["AWS_ENDPOINT_URL"],
            body="Action=DescribeTags&Version=2016-11-15",
            headers={"Content-Type": "application/x-www-form-urlencoded"},
            retries=False,
        )
    assert {call.error for call in ec2.calls} == {"RequestLimitExceeded", "InternalError"}
