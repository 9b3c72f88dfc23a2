"""Benchmarks, all in simulation."""
