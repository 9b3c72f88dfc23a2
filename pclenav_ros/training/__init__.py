"""Data sets, training runs and evaluation of the networks."""
