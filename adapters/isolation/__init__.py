"""Hooks that keep a replay from touching the world through code that is not one of the agent's tasks.

These are not adapters. They enforce `engine/run/isolation.py` inside the standard library, so only they may
ask whether the calling code is sealed.
"""
