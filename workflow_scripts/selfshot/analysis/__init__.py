"""Metrics, statistics, and the kits for tables, figures and reports. It knows no experiment."""
