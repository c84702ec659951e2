"""A run in the forms that other people and their tools take."""
