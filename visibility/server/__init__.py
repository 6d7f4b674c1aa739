"""The `visibility serve` process: wires the other packages together."""
