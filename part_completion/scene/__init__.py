"""The map, what things stand on, and the objects found in it."""
