"""Time travel: a session in one process, and re-drives of the agent in others."""
