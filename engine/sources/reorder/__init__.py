"""A log's answers in any order, matched to calls by what they ask. Explore and rerun are built on this.

Start with `source.py`. `matcher` finds a call's answer, `pending` lists what could be admitted next, and
`interleaving` has a strategy from `choices` pick among that.
"""
