"""Procedural furniture, and a simulated camera to film it."""
