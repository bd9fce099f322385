"""AWS. Only this package imports `botocore`."""
