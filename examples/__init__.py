"""Agents that need no key."""
