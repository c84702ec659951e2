"""Which variables of the environment, or of a `.env` file, an agent uses. Only those are logged."""
