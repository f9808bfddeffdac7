"""Private: turns a task into machine code and steps batches of it. Knows nothing of Gymnasium."""
