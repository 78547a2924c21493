# Each parameter, at its default. Copy this, take the # from those to change, and give it as params_file.
/**:
  ros__parameters:
    # A kit's folder or a CAD assembly file; empty for none.
    kit: ""

    # Where networks and kernels run.
    # device: "auto"

    # A driver preset, a depth or cloud topic, or `auto` to find the one. Commas separate several.
    # camera: "auto"

    # Each camera's colour images, or `none`. Unset, they are found.
    # colour_topic: ""

    # Each camera's depth CameraInfo. Unset, the one beside the images.
    # info_topic: ""

    # `fx fy cx cy` of each camera's depth, in place of its CameraInfo.
    # intrinsics: ""

    # Each camera's optical TF frame, if its images name another.
    # optical_frame: ""

    # Whether images are distorted. `auto` takes topics named `rect` as rectified.
    # lens: "auto"

    # Metres in one step of 16-bit depth.
    # depth_scale: 0.001

    # Seconds added to the images' stamps.
    # time_offset: 0.0

    # Seconds for which an image waits for its TF.
    # max_wait: 0.5

    # Frames are not fused while the camera's m/s and rad/s add up to more.
    # max_speed: 0.3

    # Boxes that ride on TF frames and are never mapped: `tool0 SX SY SZ [X Y Z]`, commas between.
    # exclude: ""

    # The fixed frame. Unset, it is the root of the camera's TF tree.
    # target_frame: ""

    # Put before the names of our TF frames, as in `robot_1/`.
    # frame_prefix: ""

    # Spacing of the room's map, in metres.
    # voxel_size: 0.015

    # Depth beyond this many metres is not mapped.
    # max_range: 6.0

    # Metres by which views may disagree before no pose is called sure.
    # view_tolerance: 0.005

    # `X Y Z X Y Z`: two corners, in the fixed frame, of where the assembly is looked for.
    # workspace: ""

    # Seconds for which a result stays while it is unseen.
    # max_age: 60.0

    # Seconds after which the `complete` service fails.
    # timeout: 30.0

    # Semantic network weights (safetensors). Unset, the shipped ones.
    # weights: ""

    # How a picture kit is completed. `network` alone calls nothing sure.
    # method: "both"

    # With a picture kit, the chance of being placed from which a part is sure.
    # sure_chance: 0.95

    # The same, in its stead, for a cloud that comes with no camera.
    # cloud_sure_chance: 0.85

    # Assembly network weights. Unset, the shipped ones.
    # assembly_weights: ""
