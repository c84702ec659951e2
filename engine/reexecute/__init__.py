"""Runs that begin from a log and go on in the world: rerun, fork and resume.

`rerunner.py` drives a rerun or a fork, from `rerun_source.py` and `prefix.py`. `resumer.py` decides whether a
run may be resumed, and drives it from `resume_sources.py`.
"""
