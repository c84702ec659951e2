"""Runs that begin from a log and go on in the world: rerun, fork and resume.

`runner.py` drives a rerun or a fork, whose sources are in `rerun.py`. `resumer.py` drives a resumed run,
whose sources are in `resume.py`.
"""
