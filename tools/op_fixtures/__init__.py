"""Writes tests/fixtures/ops.json, with PyTorch's results for each op."""
