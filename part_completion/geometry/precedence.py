"""Lets a short piece of work through while a long one waits.

Threads share the interpreter's lock. Short work that gives it up at each of a hundred numpy calls would have to win it
back from a search each time, and take several times as long.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

_URGENT = RLock()


@contextmanager
def urgently() -> Iterator[None]:
    """Other threads stop at their next `give_way`. Take any other lock first, or not at all."""
    with _URGENT:
        yield


def give_way() -> None:
    with _URGENT:
        pass
