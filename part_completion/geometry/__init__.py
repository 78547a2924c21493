"""Poses, boxes, voxels and the rasteriser. Metres and radians; transforms are named T_parent_child."""
