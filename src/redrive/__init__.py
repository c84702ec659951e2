"""Record an AI agent, then replay it in exactly the recorded interleaving."""
