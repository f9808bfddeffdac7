"""The limit on the width of an autoencoder."""

MAX_WIDTH = 4096
