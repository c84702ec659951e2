"""Takes secrets out of events that are logged already: the one exception to append-only.

`late_secrets` and `scattered` do so while a run is recorded, and `rescan` for a stored run. `removing` makes
the amendment, from the texts that `event_text` and `stream_pieces` extract.
"""
