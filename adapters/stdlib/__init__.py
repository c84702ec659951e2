"""Adapters for the standard library. `hooks.py` lists those that every run needs.

A module that many programs never import, such as `pdb`, has a row in `install.py` instead. `processes`
imports `environment`, which imports `files`.
"""
