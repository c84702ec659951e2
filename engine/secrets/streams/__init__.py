"""Hides a secret that a stream delivers in several pieces, without holding any piece back from the agent.

`scanner` scans one stream. It rests on `running_text` for plain text and on `model_events` for text that is
spread over JSON events. `cutting` decides how much can be searched so far, and `edits` divides a placeholder
among the pieces.
"""
