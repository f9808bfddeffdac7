"""The autoencoder that paper 1 puts before its critic."""
