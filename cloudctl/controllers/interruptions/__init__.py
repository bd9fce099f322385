"""Drains a Node before AWS takes its instance."""
