"""What a log's events mean, for every part of the engine that reads or writes them.

The events' classes are in `store.events`. Start with `validation`, which checks a log against them, and
`call_index`, which joins calls to their answers.
"""
