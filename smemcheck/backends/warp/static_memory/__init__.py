"""This package settles static shared memory, with bounds from the IR or exact figures from a compile."""
