"""What `cloudctl retire` does. It runs with the operator's rights, and never in the daemon."""
