"""Exports a run for other people and their tools.

`redaction` makes a copy without private payloads, helped by `pieces` and `echoes`. `spans` and `messages`
turn a run into OpenTelemetry spans, which `otlp` writes or sends.
"""
