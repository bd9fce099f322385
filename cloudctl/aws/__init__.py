"""AWS. Only this package imports `botocore`.

`ec2`, `launch_templates`, `sqs`, `autoscaling`, `group_reads` and `group_calls` hold the actions. Every call
goes through `session`, and fails with one of our own `errors`. Read instances by ID through `inventory`,
which answers found, missing or unknown for each.
`clients`, `listings` and `service_model`, and the assumed role in `session`, rely on botocore's internals,
so check them before raising its upper bound.
"""
