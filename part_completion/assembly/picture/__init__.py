"""Picture-guided completion: which candidates the picture of the finished product calls for, and where."""
