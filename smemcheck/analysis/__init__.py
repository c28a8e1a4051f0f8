"""From the IR to facts."""
