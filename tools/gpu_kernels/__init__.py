"""Counts what the compiled GPU kernels take of their chips, and checks the counts."""
