"""How redrive changes other people's code. Start with `patch.py`.

`registry.py` applies adapters as their libraries load, and `rebinding.py` replaces built-in functions.
"""
