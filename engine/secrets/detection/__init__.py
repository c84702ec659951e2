"""Recognises credentials that the run has not met before.

`detector` scans a text, and asks `vendors`, `private_keys`, `fields`, `forms` and `vaults`, each of which
knows one family of shapes. `names` and `values` judge whether a name or a value suggests a secret.
"""
