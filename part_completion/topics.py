"""The topics that results go out on. The launch file reads this too, so it needs no library."""

NAMESPACE = "part_completion"
# `tf` goes on /tf and the rest under NAMESPACE. It comes first, so that a listener can look up at a message's stamp.
TOPICS = {
    "tf": "tf2_msgs/msg/TFMessage",
    "objects": "vision_msgs/msg/Detection3DArray",
    "parts": "vision_msgs/msg/Detection3DArray",
    "missing_parts": "vision_msgs/msg/Detection3DArray",
    "loose_parts": "vision_msgs/msg/Detection3DArray",
    "next_step": "vision_msgs/msg/Detection3DArray",
    "status": "diagnostic_msgs/msg/DiagnosticStatus",
    "completed_cloud": "sensor_msgs/msg/PointCloud2",
    "missing_cloud": "sensor_msgs/msg/PointCloud2",
    "markers": "visualization_msgs/msg/MarkerArray",
    "debug_image": "sensor_msgs/msg/Image",
}
