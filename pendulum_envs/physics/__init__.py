"""Equations of motion, as plain arithmetic. They run on floats and arrays, and the engine compiles them."""
