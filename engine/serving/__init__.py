"""Runs inside a server: streamed output, messages from outside, and clients that leave."""
