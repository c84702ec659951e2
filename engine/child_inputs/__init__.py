"""Finds the project's files that a child process may have read, and whether they have changed since.

`possible_inputs` guesses them from the command, `digests` logs them, and `changes` compares them later.
"""
