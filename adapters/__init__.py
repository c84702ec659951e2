"""Adapters: the code that captures each library through which an agent reaches the world.

An adapter turns a library's operations into calls and reads. It never asks whether the run is being recorded
or replayed: it says what it needs, and the engine decides. To add one, start at `install.py`.
"""
