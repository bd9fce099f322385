"""The rights that several controllers need for groups. A policy has each once."""

from cloudctl.model.permissions import Ec2Write, Grant

ANY_GROUP = "autoScalingGroup:*:autoScalingGroupName/*"
TEMPLATE_READS = ("DescribeLaunchTemplates", "DescribeLaunchTemplateVersions")
# EC2 resolves an alias with our rights. The account's own parameters can be secrets, so not those.
RESOLVE_IMAGES = Grant("ResolveImages", "ssm", ["GetParameters"], "parameter/aws/service/*", is_public=True)
READ_CONSOLES = Ec2Write(
    "GetConsoleOutput", "Diagnose", ["instance"], lambda instance, _: {"InstanceId": instance.id}
)
