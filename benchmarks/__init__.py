"""Benchmarks that drive the program from outside."""
