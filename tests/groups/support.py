from collections import Counter

TAGS = {"kubernetes.io/cluster/prod": "owned"}
CONTROL_PLANE = {"node-role.kubernetes.io/control-plane": ""}


def config(**retirement):
    return {"clusterName": "prod", "retirement": {"enabled": True, **retirement}}


def deny(ec2, *actions):
    ec2.faults.policy = {
        "Statement": [
            {"Effect": "Allow", "Action": "*", "Resource": "*"},
            {"Effect": "Deny", "Action": list(actions), "Resource": "*"},
        ]
    }


def calls(ec2):
    return Counter(call.action for call in ec2.calls if not call.is_sts)
