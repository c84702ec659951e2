"""Events and where they are kept. Nothing here knows the scheduler or trio.

Start with `events`, then `log` (reading a run) and `runs` (a folder of them). Each part imports only those
after it: runs, retention, remote, index, proof, writing, memory and bundle, log, keys and disk, format.
`codec`, which turns values into bytes, needs none of them.
"""
