"""Each check consumes the interpreter's events, and adds the faults that it sees to a record."""
