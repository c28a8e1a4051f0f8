"""An abstract interpreter of the IR, which runs all the threads of one block at once and emits events."""
