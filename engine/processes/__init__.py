"""The processes in which an agent is re-driven, apart from the caller's and under the guard.

`guarded.py` puts a process under the guard. On top of it, `calling.py` runs one function in such a process,
and `fork_server.py` forks many from one that has the agent's libraries loaded.
"""
