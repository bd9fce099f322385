"""The commands, flags, config keys and chart values of a release."""

import json
import re
from itertools import product

import yaml

from tests.chart.helm import CHART
from tests.compatibility.facts import RELEASED, cloudctl, leaves, run_all, values

CONFIG = RELEASED / "config.yaml"
COMMANDS = ("", "run", "check", "plan", "explain", "coverage", "iam-policy", "retire", "sandbox", "import")


def test_commands_and_flags(keeps):
    facts = set()
    for line, result in run_all([f"{command} --help" for command in COMMANDS]).items():
        command = " ".join(["cloudctl", *line.split()[:-1]])
        options = result.stdout.partition("\nOptions:")[2]
        for flags, choices in re.findall(r"^  (-[-\w]+(?:, -[-\w]+)*)(?: <(\S+\|\S+)>)?", options, re.M):
            pairs = product(flags.split(", "), choices.split("|"))
            facts |= {f"{command} {flag} {choice}".strip() for flag, choice in pairs}
    keeps("flags", facts)


def test_upstreams_flags_and_cloud_conf(keeps, daemon):
    flags = (RELEASED / "upstream.flags").read_text().split()
    imported = cloudctl("import", *flags, f"--cloud-config={RELEASED / 'cloud.conf'}")
    assert imported.returncode == 0, imported.stderr
    plain = cloudctl("import", "--cloud-provider=aws").stdout
    keeps("import", values(yaml.safe_load(imported.stdout), "all") | values(yaml.safe_load(plain), "none"))
    daemon({}, "--dry-run", *flags).wait_for_log("starting")


def test_config_keys_and_defaults(keeps):
    """The chart's schema is made from the daemon's, and other tests keep the two alike."""

    def facts(schema, path):
        yield path
        if "default" in schema:
            yield f"{path} = {json.dumps(schema['default'])}"
        for choice in schema.get("enum") or schema.get("items", {}).get("enum", ()):
            yield f"{path} may be {json.dumps(choice)}"
        for key, each in schema.get("properties", {}).items():
            yield from facts(each, f"{path}.{key}")

    schema = json.loads((CHART / "values.schema.json").read_text())
    keeps("keys", set(facts(schema, "values")))


def test_chart_values(keeps, helm):
    facts = set()
    for name in ("values", "values-eks", "values-standalone"):
        document = yaml.safe_load((CHART / f"{name}.yaml").read_text())
        # A request follows the program's needs, and is no promise.
        facts |= values({key: each for key, each in document.items() if key != "resources"}, name)
    for each in helm.render():
        # An upgrade finds objects by name, and cannot change a selector.
        facts.add(f"default {each['kind']} {each['metadata']['name']}")
        facts.add(f"default {each['kind']} selects {json.dumps(each.get('spec', {}).get('selector'))}")
    probed = yaml.safe_load((RELEASED / "values.yaml").read_text())
    for each in helm.render(probed):
        for path, value in leaves(each, each["kind"]):
            if path.endswith(".alert") or value in (3, "Never", "17s", "7443", "ClusterFirstWithHostNet"):
                facts.add(f"{path} = {value}")
            facts |= {
                f"{path} has {mark}" for mark in re.findall(r"\bprobe\b(?:-[a-z]+)?", f"{path} {value}")
            }
    keeps("chart", {fact for fact in facts if not fact.endswith("selects null")})


def test_the_chart_still_grants_what_the_config_needed(keeps, helm):
    """During an upgrade, the old pods run under the new roles."""
    facts = set()
    config = yaml.safe_load(CONFIG.read_text()) | {"metrics": {}}  # a pod's probes need a fixed port
    for role in helm.render({"config": config}).all("Role", "ClusterRole"):
        place = role["metadata"].get("namespace", "the cluster")
        for rule in role["rules"]:
            facts |= {f"{verb} {what} in {place}" for verb, what in product(rule["verbs"], rule["resources"])}
    keeps("grants", facts)


def test_a_released_config_needs_the_same_iam_actions(keeps, tmp_path):
    """Each config's actions are one fact, so that a new one fails too: it needs an upgrade step."""
    configs = {
        "every key": CONFIG.read_text(),
        "the defaults": "{}",
        "initialization alone": "{tagging: {enabled: false}, lifecycle: {enabled: false}, "
        "initialization: {enabled: true}}",
        "fixed tags alone": "{tagging: {tags: {Env: prod}}, lifecycle: {enabled: false}}",
    }
    for number, config in enumerate(configs.values()):
        (tmp_path / str(number)).write_text(config)
    lines = [f"iam-policy --config {{tmp}}/{number} -o json" for number in range(len(configs))]
    facts = set()
    for name, result in zip(configs, run_all(lines, tmp=tmp_path).values(), strict=True):
        assert result.returncode == 0, result.stderr
        actions = {value for path, value in leaves(json.loads(result.stdout)) if ".Action" in path}
        facts.add(f"{name}: {' '.join(sorted(actions))}")
    keeps("actions", facts)
