"""Keeps credentials out of the log. Start at `scrubber`, which the rest of the engine calls.

- Recognising one by its shape: `detector`, which asks `vendors`, `private_keys`, `fields`, `forms` and
  `vaults` wherever `signs` finds a reason to. `names` and `values` judge, and `variables` goes by origin.
- Finding a known one: `known`. Inside other data: `base64_text`, `packed`, `compression`, `archives`.
- Its placeholder: `placeholders`, `register`, `fingerprints`, `comparing`, `body_headers`.
- Across the pieces of a stream: `streams`, `joined`, `running_text`, `words`, `pieces`, `edits` and `slices`;
  `deltas` and `event_lines` for a model's events; `packed_streams`; `scattered`.
- In what is logged already: `late`, `look_back`, `removing`, `logged_text`, `seams` and `text_filter`;
  `rescan` and `places` for a stored run.
"""
