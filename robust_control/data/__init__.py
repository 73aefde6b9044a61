"""`data=` as laws of the disturbance, and those laws on few points."""
