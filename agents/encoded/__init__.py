"""An autoencoder before any SB3 algorithm."""
