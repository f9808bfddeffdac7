"""The NGnet actor-critic of paper 1."""
