"""All that serves the RealAIGym leaderboard alone."""
