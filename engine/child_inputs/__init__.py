"""The project's files that a child process may have read, and whether they have changed since."""
