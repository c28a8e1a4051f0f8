"""These passes read the IR, to tell which statements a run of the interpreter needs."""
