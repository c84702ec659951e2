"""Runs one task of the agent at a time, and lets the world speak in between. Knows no log."""
