"""Turns `next_step` into three gripper poses, ready for MoveIt's `set_pose_target`, and refuses stale results.

    python examples/gripper_poses.py --ros-args -p reach:=0.12 -p max_age:=5.0

`gripper_poses` (geometry_msgs/PoseArray) holds pick, approach and place, or nothing. The gripper's z points along
its fingers, and they close along its y. Plan freely to `approach`, then move to `place` in a straight line.
"""

import numpy as np
import rclpy
from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.time import Time
from scipy.spatial.transform import Rotation
from vision_msgs.msg import BoundingBox3D, Detection3DArray

ROLES = ("pick", "approach", "place")


class GripperPoses(Node):
    def __init__(self, **options) -> None:
        super().__init__("gripper_poses", **options)
        self.reach = self.declare_parameter("reach", 0.1).value  # metres from the gripper's frame to its fingertips
        self.max_age = self.declare_parameter("max_age", 5.0).value  # seconds since the part and its place were seen
        self.step = Detection3DArray()
        self.publisher = self.create_publisher(PoseArray, "gripper_poses", 1)
        self.create_subscription(Detection3DArray, "part_completion/next_step", self.receive, 1)
        self.create_timer(0.2, self.publish)  # so that poses also go when the messages stop

    def receive(self, step: Detection3DArray) -> None:
        self.step = step
        self.publish()

    def publish(self) -> None:
        found = {each.id: each for each in self.step.detections if self.is_fresh(each.header.stamp)}
        goals = PoseArray(header=self.step.header)
        if found.keys() >= set(ROLES):
            parts = [to_matrix(found[role].results[0].pose.pose) for role in ROLES]
            # One grasp offset, chosen where the part lies, holds all the way to its place.
            T_part_gripper = np.linalg.inv(parts[0]) @ grasp_from_above(found["pick"].bbox, self.reach)
            goals.poses = [to_pose(T_world_part @ T_part_gripper) for T_world_part in parts]
        self.publisher.publish(goals)

    def is_fresh(self, stamp) -> bool:
        """A stamp far in the future is no better: the clocks disagree, and its age is unknown."""
        return abs(self.get_clock().now().nanoseconds - Time.from_msg(stamp).nanoseconds) <= self.max_age * 1e9


def grasp_from_above(box: BoundingBox3D, reach: float) -> np.ndarray:
    """T_world_gripper that closes across the box's narrower level side. The fixed frame's z is up."""
    T_world_box, size = to_matrix(box.center), [box.size.x, box.size.y, box.size.z]
    axes = T_world_box[:3, :3].T
    steepest = int(np.argmax(np.abs(axes[:, 2])))
    down = -axes[steepest] * np.sign(axes[steepest, 2])
    across = axes[min({0, 1, 2} - {steepest}, key=size.__getitem__)]
    T_world_gripper = np.eye(4)
    T_world_gripper[:3] = np.column_stack([np.cross(across, down), across, down, T_world_box[:3, 3] - reach * down])
    return T_world_gripper


def to_matrix(pose: Pose) -> np.ndarray:
    place, turn, matrix = pose.position, pose.orientation, np.eye(4)
    matrix[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    matrix[:3, 3] = place.x, place.y, place.z
    return matrix


def to_pose(matrix: np.ndarray) -> Pose:
    place = dict(zip("xyz", matrix[:3, 3].tolist(), strict=True))
    turn = dict(zip("xyzw", Rotation.from_matrix(matrix[:3, :3]).as_quat().tolist(), strict=True))
    return Pose(position=Point(**place), orientation=Quaternion(**turn))


if __name__ == "__main__":
    rclpy.init()
    try:
        rclpy.spin(GripperPoses())
    except (KeyboardInterrupt, ExternalShutdownException):
        rclpy.try_shutdown()
