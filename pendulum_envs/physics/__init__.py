"""Equations of motion, as plain arithmetic. They know nothing of rewards, of Gymnasium or of the engine."""
