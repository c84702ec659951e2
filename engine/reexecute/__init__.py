"""Runs that start from a recording and may reach the world: reruns, forks and resumes."""
