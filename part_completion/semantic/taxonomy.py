"""The categories, and the types of part that each has. They follow PartNet's, as the paper's do."""

from __future__ import annotations

OTHER = "other"
_STORAGE = ("frame", "base", "door", "drawer", "shelf", "countertop", "chest_box")
_LABELS = {
    "chair": ("seat", "back", "left_arm", "right_arm", "leg", "stretcher", "star_base", "surface_base"),
    "table": (
        *("top", "top_frame", "connector", "leg", "stretcher", "shelf"),
        *("side_panel", "bottom_panel", "board", "drawer", "glass", "caster"),
    ),
    "cabinet": _STORAGE,
    "bookshelf": _STORAGE,
    "bed": ("frame_base", "horizontal_surface", "side_surface", "sleep_area"),
    "bin": ("container", "bottom", "box", "cover", "base", "outer_frame"),
    OTHER: (),
}
CATEGORIES = tuple(_LABELS)
_OWNER = {category: "cabinet" if category == "bookshelf" else category for category in CATEGORIES}
# Each type is a category and a label. Bookshelves share the cabinets'.
PART_TYPES = tuple(
    dict.fromkeys((_OWNER[category], label) for category in CATEGORIES for label in (*_LABELS[category], OTHER))
)


def part_types(category: str) -> dict[str, int]:
    """The index in PART_TYPES of each of a category's labels."""
    return {label: index for index, (owner, label) in enumerate(PART_TYPES) if owner == _OWNER[category]}
