"""Rerunning a golden set."""
