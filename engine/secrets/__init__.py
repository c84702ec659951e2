"""Keeps credentials out of the log: finds them, puts placeholders in their place, and compares those."""
