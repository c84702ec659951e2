"""Finds the project's files that a child process may have read, and whether they have changed since.

`reach` guesses the files from the command, `digests` logs them, and `changes` compares them with today's.
"""
