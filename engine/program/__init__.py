"""Starts the user's program, for a recording and again for every run that follows one.

`entry` runs a function as the agent, `script` a script or a module, and `served_agent` a request's handler.
Start at `replay_setup`, which puts the code and the process back as they were recorded.
"""
