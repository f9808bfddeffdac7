"""Swing-ups for the chains: plan a trajectory, track it, and teach a network to do the same."""
