"""What a model provider's bytes mean."""
