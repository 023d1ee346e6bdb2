"""Each experiment has a folder with its settings, stages, tables, figures and report."""
