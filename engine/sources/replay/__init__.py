"""The strict replay: a log's answers in their own order, with everything that the agent does compared.

Start with `source.py`. It reads the log by `window`, compares by `checks`, and reports to `verdict_builder`.
"""
