"""Writing a run. Start with `writer`, which batches events; `sink` takes each batch to disk.

`background` does the same off a server's event loop, and `amending` takes a secret out afterwards.
"""
