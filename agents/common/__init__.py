"""What the algorithms share: their base class, callbacks and storage."""
