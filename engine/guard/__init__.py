"""The guard: the kernel keeps a process that re-drives an agent from the world, native code and all.

`processes/guarded.py` forks that process, and `confining.py` puts it under a seccomp filter. Its parent stays
outside as the supervisor, and answers each system call that could change something. `notices.py` words what
was refused. Landlock lies underneath for whatever the supervisor does not see, and root loses its
capabilities, both unless calls may be live.

Unlike an overlay mount, a supervisor needs no user namespace, which Docker and Ubuntu refuse, and it hears of
every refusal.
"""
