"""The few-shot experiment: find correct samples, rank them as prompts, and test the winner."""
