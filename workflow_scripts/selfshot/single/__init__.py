"""One new problem in, the best program out: what `selfshot solve` and `api.solve` share."""
