"""A run in progress: the one path by which an agent's calls and reads are answered and logged.

Start with `source.py`, which says who answers, then `calls.py` and `reads.py`, where adapters come in.
`active_run.py` ties a source, the scheduler and the log together.
"""
