"""One experiment on a grid of models, problem sets and seeds."""
