"""Finds the cameras among the topics of a graph or a bag."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from os.path import commonprefix
from posixpath import dirname, join

from part_completion.results import InputError
from part_completion.settings import Settings, entries, numbers

IMAGE, COMPRESSED, CLOUD, INFO = (
    f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "PointCloud2", "CameraInfo")
)
PRESETS = {  # depth and colour, in the robot's namespace
    "realsense": ("camera/camera/depth/image_rect_raw", "camera/camera/color/image_raw"),
    "orbbec": ("camera/depth/image_raw", "camera/color/image_raw"),
    "zed": ("zed/zed_node/depth/depth_registered", "zed/zed_node/rgb/color/rect/image"),
    "oak": ("oak/stereo/image_raw", "oak/rgb/image_raw"),
    "azure_kinect": ("depth_to_rgb/image_raw", "rgb/image_raw"),
    "gazebo": ("rgbd_camera/depth_image", "rgbd_camera/image"),
    "isaac_sim": ("depth", "rgb"),
    "zivid": ("depth/image", "color/image_color"),
}
_DEPTH_TRANSPORTS, _COLOUR_TRANSPORTS = ("", "/compressedDepth", "/compressed"), ("", "/compressed")
_DEPTH = re.compile(r"depth|stereo/image_raw$", re.IGNORECASE)
_COLOUR = re.compile(r"colou?r|rgb", re.IGNORECASE)
_REALIGNED = re.compile(r"(aligned_depth_to_\w+|depth_to_\w+|depth_registered)/")
# Orbbec's `image_unaligned` has no CameraInfo of its own. image_transport_plugins add a `zstd` copy of each image.
_DERIVED = re.compile(r"(rgb|colou?r)_to_depth|confidence|colou?ri[sz]ed|_unaligned|/zstd$|/part_completion/", re.I)
Topics = Mapping[str, str]


@dataclass(frozen=True)
class Camera:
    """One camera's topics, each empty if there is none, and what the settings say of it."""

    depth: str  # images or clouds
    depth_type: str
    depth_info: str = ""
    colour: str = ""
    colour_type: str = ""
    colour_info: str = ""
    intrinsics: tuple[float, ...] = ()
    optical_frame: str = ""

    @property
    def topics(self) -> dict[str, str]:
        """Types by name."""
        kinds = {self.depth: self.depth_type, self.colour: self.colour_type}
        return {name: kind for name, kind in (kinds | {self.depth_info: INFO, self.colour_info: INFO}).items() if name}


def choose_topics(topics: Topics, settings: Settings, namespace: str = "/") -> tuple[Camera, ...]:
    """The cameras that `settings` asks for. `topics` holds types by absolute name."""
    namespace = join("/", namespace, "")
    cameras = tuple(_camera(topics, settings, namespace, index) for index in range(len(entries(settings.camera))))
    if len({camera.depth for camera in cameras}) < len(cameras):
        raise InputError(f"camera {settings.camera!r} names one stream twice")
    return cameras


def _camera(topics: Topics, settings: Settings, namespace: str, index: int) -> Camera:
    given = settings.camera, settings.colour_topic, settings.info_topic, settings.intrinsics, settings.optical_frame
    name, colour, info, intrinsics, frame = ((entries(text) + [""] * index)[index] for text in given)
    found = _depth_streams(topics, namespace)
    if name in ("auto", ""):
        if len(found) != 1:
            advice = f"set `camera` to one of {', '.join(found)}" if found else _what_there_is(topics)
            raise InputError(f"found {len(found) or 'no'} depth streams: {advice}")
        name = found[0]
    wanted = join(namespace, PRESETS[name][0] if name in PRESETS else name)
    depth = _carried(topics, wanted, _DEPTH_TRANSPORTS)
    if not depth:
        kind = f"preset {name}" if name in PRESETS else f"{name!r}, which is none of {', '.join(PRESETS)}"
        streams = f"the depth streams are {', '.join(found)}" if found else _what_there_is(topics)
        raise InputError(f"found no {wanted} for camera {kind}: {streams}")
    if topics[depth] == CLOUD:
        return Camera(depth, CLOUD, optical_frame=frame.lstrip("/"))
    colour = "" if colour == "none" else join(namespace, colour) if colour else _colour_beside(topics, _base(depth))
    colour = _carried(topics, colour, _COLOUR_TRANSPORTS)
    return Camera(
        depth,
        topics[depth],
        join(namespace, info) if info else _info_beside(topics, depth),
        colour,
        topics.get(colour, ""),
        colour and _info_beside(topics, colour),
        tuple(numbers(intrinsics)),
        frame.lstrip("/"),
    )


def _base(topic: str) -> str:
    return re.sub(r"/compressed(Depth)?$", "", topic)


def _images(topics: Topics) -> list[str]:
    return sorted({_base(name) for name, kind in topics.items() if kind in (IMAGE, COMPRESSED)})


def _carried(topics: Topics, base: str, transports: tuple[str, ...]) -> str:
    """The topic of the best transport that there is."""
    return next((base + end for end in transports if topics.get(base + end) in (IMAGE, COMPRESSED, CLOUD)), "")


def _is_depth(name: str) -> bool:
    # A camera may be called `depth_camera`, so the later of the two words tells what its stream is.
    words = [*_DEPTH.finditer(name)]
    if not words:
        return False
    return bool(_REALIGNED.search(name)) or not re.search(r"colou?r|rgb|infra|/ir/", name[words[-1].end() :], re.I)


def _depth_streams(topics: Topics, namespace: str) -> list[str]:
    """One topic a camera. Copies that a driver realigns or rectifies, and its clouds, are the same camera."""
    names = [name for name in _images(topics) if _is_depth(name)]
    clouds = sorted(name for name, kind in topics.items() if kind == CLOUD)
    names, clouds = (
        [n for n in side if n.startswith(namespace) and not _DERIVED.search(n)] for side in (names, clouds)
    )
    names = [name for name in names if not (name.endswith("/image") and f"{dirname(name)}/depth_image" in names)]
    presets = tuple(f"/{depth}" for depth, _ in PRESETS.values())
    cameras: dict[str, str] = {}
    for name in sorted(names, key=lambda name: (not name.endswith(presets), bool(_REALIGNED.search(name)))):
        cameras.setdefault(re.sub(r"/image(_rect)?(_raw)?$", "", _REALIGNED.sub("depth/", name)), name)
    return sorted(cameras.values()) or clouds


def _colour_beside(topics: Topics, depth: str) -> str:
    images = [name for name in _images(topics) if not _is_depth(name) and not _DERIVED.search(name)]
    for preset_depth, preset_colour in PRESETS.values():
        if depth.endswith(f"/{preset_depth}") and (name := depth.removesuffix(preset_depth) + preset_colour) in images:
            return name
    if depth.endswith("/depth_image"):
        return depth.removesuffix("depth_image") + "image"
    # Under the same name as the depth, and as deep: /wrist/depth/image goes with /wrist/color/image.
    home = re.sub(r"(sensor_\d+/)?[^/]*(depth|stereo)(?!.*/[^/]*depth.*/).*", "", depth, flags=re.IGNORECASE)
    beside = [name for name in images if re.match(rf"(sensor_\d+/)?[^/]*({_COLOUR.pattern})", name[len(home) :], re.I)]
    beside = [name for name in beside if name.startswith(home)]
    return max(beside, key=lambda name: len(commonprefix([name[::-1], depth[::-1]])), default="")


def _info_beside(topics: Topics, image: str) -> str:
    """image_transport's rule, unless the driver is seen to follow another."""
    base = _base(image)
    usual = join(dirname(base), "camera_info")
    others = join(base, "camera_info"), base.replace("/image/data", "/info/camera_info")
    return next((name for name in (usual, *others) if topics.get(name) == INFO), usual)


def _what_there_is(topics: Topics) -> str:
    images = _images(topics)
    return f"set `camera` if one of {', '.join(images)} holds depth" if images else "there are no images or clouds"
