"""Kits, and the search for the parts that an assembly lacks."""
