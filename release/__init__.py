"""What building a release needs."""
