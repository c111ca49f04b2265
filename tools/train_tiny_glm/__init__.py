"""Trains models/tiny-glm, a GLM of a few million parameters, on generated tasks."""
