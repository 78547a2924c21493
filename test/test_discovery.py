import pytest

from part_completion.messages.discovery import CLOUD, COMPRESSED, IMAGE, INFO, choose_topics
from part_completion.results import InputError
from part_completion.settings import Settings


def graph(text):
    kinds = {"camera_info": INFO, "points": CLOUD, "compressed": COMPRESSED, "compressedDepth": COMPRESSED}
    kinds["zstd"] = COMPRESSED
    return {name: kinds.get(name.rpartition("/")[2], IMAGE) for name in text.split()}


def chosen(text, namespace="/", **settings):
    return [(each.depth, each.colour) for each in choose_topics(graph(text), Settings(**settings), namespace)]


@pytest.mark.parametrize(
    ("depth", "colour", "others"),
    [
        (
            "/camera/camera/depth/image_rect_raw",
            "/camera/camera/color/image_raw",
            "/camera/camera/aligned_depth_to_color/image_raw /camera/camera/depth/color/points "
            "/camera/camera/infra1/image_rect_raw /camera/camera/depth/image_rect_raw/compressedDepth "
            "/camera/camera/color/image_raw/compressedDepth /camera/camera/color/image_raw/compressed "
            "/camera/camera/depth/image_rect_raw/zstd /camera/camera/color/image_raw/zstd",
        ),
        (
            "/camera/depth/image_raw",
            "/camera/color/image_raw",
            "/camera/depth/image_unaligned /camera/depth_to_color/image_raw /camera/color/image_undistorted",
        ),
        (
            "/zed/zed_node/depth/depth_registered",
            "/zed/zed_node/rgb/color/rect/image",
            "/zed/zed_node/depth/depth_registered/zstd /zed/zed_node/depth/depth_registered/compressedDepth "
            "/zed/zed_node/stereo/color/rect/image /zed/zed_node/confidence/confidence_map",
        ),
        ("/depth_to_rgb/image_raw", "/rgb/image_raw", "/depth/image_raw /rgb_to_depth/image_raw /ir/image_raw"),
        ("/d/depth/image_raw/compressedDepth", "/d/rgb/image_raw/compressed", "/d/depth/image_raw/compressed"),
        ("/depth_camera/depth/image_raw", "/depth_camera/color/image_raw", "/depth_camera/ir/image_raw"),
        ("/depth_camera/depth_image", "/depth_camera/image", "/depth_camera/points"),
        (
            "/head/depth/image_raw",
            "/head/rgb/image_raw",
            "/head/depth/image_rect /head/depth_registered/image /rgb/image",
        ),
        ("/head/depth/image_raw", "", "/wrist/color/image_raw"),
        ("/lidar/points", "", "/webcam/image_raw"),
    ],
)
def test_auto_finds_one_camera_among_a_drivers_many_topics(depth, colour, others):
    assert chosen(f"{depth} {colour} {others}") == [(depth, colour)]


TWO = " ".join(f"/{side}/camera/{kind}/image_raw" for side in ("left", "right") for kind in ("depth", "color"))


def test_several_cameras_are_listed_and_can_all_be_named():
    with pytest.raises(InputError, match="found 2 depth streams.*/left/camera/depth/image_raw, /right/camera/depth"):
        chosen(TWO)
    names = TWO.split()
    assert chosen(TWO, camera=f"{names[0]}, {names[2]}", colour_topic=",none") == [tuple(names[:2]), (names[2], "")]


@pytest.mark.parametrize("camera", ["auto", "orbbec", "camera/depth/image_raw"])
def test_a_robot_finds_only_its_own_camera(camera):
    assert chosen(TWO, "/right", camera=camera) == [tuple(TWO.split()[2:])]
    with pytest.raises(InputError):
        chosen(TWO, "/third", camera=camera)


def test_a_wrong_name_says_what_there_is():
    with pytest.raises(
        InputError, match="'realsence', which is none of realsense, orbbec.*the depth streams are /left"
    ):
        chosen(TWO, camera="realsence")
    with pytest.raises(InputError, match="no depth streams: set `camera` if one of /tof/range holds depth"):
        chosen("/tof/range")


def test_the_colour_cameras_calibration_is_never_taken_for_the_depths():
    [camera] = choose_topics(graph("/c/depth/image_raw /c/color/image_raw /c/color/camera_info"), Settings())
    assert camera.depth_info == "/c/depth/camera_info"
