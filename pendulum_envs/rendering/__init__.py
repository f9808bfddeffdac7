"""Pictures of a task: the view, a window for it, and pixel observations."""
