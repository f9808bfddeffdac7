"""What the algorithms share: their base class, callbacks, the SB3 batch and storage."""
