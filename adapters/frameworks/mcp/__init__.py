"""The adapter for the MCP client. It starts at `client.adapt`, which picks `v1` or `v2` by version."""
