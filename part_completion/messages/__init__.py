"""Messages to frames and results to messages, for live topics and bags alike. Imports no ROS."""
