"""Semantic part completion: an object's named parts and its unseen sides."""
