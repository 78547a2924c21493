"""Training the assembly network, and calibrating `sure`."""
