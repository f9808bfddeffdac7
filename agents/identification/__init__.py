"""Fits an env's constants to the logs of a real rig."""
