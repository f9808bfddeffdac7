"""One class for each task: its constants, start, observation, reward and goal."""
