"""Recipes on problems, scored on the hidden tests, as one tidy table."""
