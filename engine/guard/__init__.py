"""The guard: the kernel keeps a process that re-drives an agent from the world, native code and all.

`process.py` forks that process. Its parent stays outside as the supervisor, and answers each system call that
could change something. Landlock lies underneath, for whatever the supervisor does not see.
"""
