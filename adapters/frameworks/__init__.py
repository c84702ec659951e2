"""Adapters for agent frameworks: their tools become calls, and their agents become steps.

`pydantic_ai` is the shortest whole example. A framework that dispatches its tools through one method needs
only a row in `others/table.py`.
"""
