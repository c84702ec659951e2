"""Whole logs as their readers want them: `history` for a user, and `recording` for a replay."""
