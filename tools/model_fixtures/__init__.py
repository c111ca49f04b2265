"""Writes the tiny checkpoints of tests/fixtures/models, with transformers' results for them."""
