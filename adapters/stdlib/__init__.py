"""What an agent reads and prints through the standard library."""
