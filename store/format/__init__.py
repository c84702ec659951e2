"""The bytes of a log, wherever they are kept.

`chain` links blocks by their hashes, `blocks` packs events into them, and `deltas` shrinks large values.
"""
