"""The stand-in GPU of `sanitize`, on which Warp's device calls take effect."""
