"""Keeps credentials out of the log, by putting a placeholder such as `__secret_API_KEY__` in their place.

Start at `scrubber.Secrets`, which every value passes through before it is logged.

- `detection/` recognises a credential by its shape or its name, and `known_secrets` finds it again.
- `packed/` and `base64_text` look inside compressed and encoded data.
- `named_values` is for values that arrive with a name, such as variables and options.
- `placeholder_table` and `fingerprints` say which secret a placeholder stands for, and `comparing` uses that
  on replay.
- `streams/` handles a secret that arrives in pieces.
- `logged/` takes a secret out of events that are logged already.
"""
