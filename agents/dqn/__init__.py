"""Components for SB3's own DQN: the top-episodes buffer of paper 2, and our policy."""
