"""Replay of recorded cases, and what is written about them."""
