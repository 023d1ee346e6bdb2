"""The engine, which runs a model in this process."""
