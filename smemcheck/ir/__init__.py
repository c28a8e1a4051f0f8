"""What Warp's front end made of each function, as plain data."""
