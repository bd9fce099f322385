"""A local control plane and EC2, for `cloudctl sandbox`. The daemon never imports this package."""
