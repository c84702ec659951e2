"""Python objects that the codec cannot simply encode, and changes to objects in memory.

`as_printed` handles such an object in a result, and `by_type` in an argument; both read it through
`object_state`. `snapshots` tells what a tool changed. Nothing here imports the run.
"""
