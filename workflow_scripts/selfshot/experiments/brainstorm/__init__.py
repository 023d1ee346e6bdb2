"""BRAINSTORM: sample thoughts, rank them with a trained encoder, and write code from the best."""
