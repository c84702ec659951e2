"""The sources that several features share. Each implements `run.source.Source`.

`live` is the world, `replay/` a log in its own order, `reorder/` a log in any order, and `handover` one
source followed by another.
"""
