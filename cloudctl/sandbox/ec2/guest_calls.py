"""Reboots, console output and an instance's attributes. Each returns the content of its answer."""

from cloudctl.sandbox.ec2.errors import Ec2Error, missing_parameter
from cloudctl.sandbox.ec2.query import Query
from cloudctl.sandbox.ec2.view import View
from cloudctl.sandbox.ec2.world import World
from cloudctl.sandbox.elements import elements, moment
from cloudctl.sandbox.launch_templates import encoded

# The backend answers for any other.
ATTRIBUTES = ("disableApiTermination", "userData")


def reboot_instances(world: World, query: Query) -> str:
    states = {each: world.state(each) for each in _instance_ids(world, query)}
    for instance_id, state in states.items():
        if state not in ("running", "terminated"):
            raise Ec2Error("IncorrectState", f"Cannot reboot {instance_id}, which is {state}.")
    for instance_id, state in states.items():
        world.guests[instance_id].reboots += state == "running"
    return "<return>true</return>"


def get_console_output(world: World, query: Query) -> str:
    instance_id = _instance_ids(world, query)[0]
    output = encoded(world.guests[instance_id].console)
    return elements({"instanceId": instance_id, "timestamp": moment(world.now()), "output": output}, "item")


def describe_instance_attribute(world: World, query: Query) -> str:
    instance_id, name = _instance_ids(world, query)[0], query.params["Attribute"]
    value = (
        encoded(world.guests[instance_id].user_data)
        if name == "userData"
        else world.is_protected(instance_id)
    )
    return elements({"instanceId": instance_id, name: {"value": value}}, "item")


def _instance_ids(world: World, query: Query) -> list[str]:
    if not query.explicit_ids:
        raise missing_parameter("InstanceId")
    View(world, query).require_explicit_ids()
    return query.explicit_ids
