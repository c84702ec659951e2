"""Compares two runs at the exact, decision or outcome level. Start with `comparison`."""
