"""Finds where a model lies in the scene: a product, partly built, or one loose part."""
