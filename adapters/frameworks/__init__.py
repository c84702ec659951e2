"""Agent frameworks: their tools become calls, and their agents steps."""
