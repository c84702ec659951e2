"""Environment variables and `.env` files. The log gets all names, but only the values in use.

Start at `environ.py`.
"""
