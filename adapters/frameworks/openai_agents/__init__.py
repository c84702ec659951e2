"""The adapter for the OpenAI Agents SDK. It starts at `agents.adapt`."""
