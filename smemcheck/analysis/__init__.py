"""The analysis turns the IR into facts. It imports no Warp."""
