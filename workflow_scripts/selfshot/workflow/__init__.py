"""What the Snakefile and its jobs share: the run, its stages, and how they are launched."""
