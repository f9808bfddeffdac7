"""FastPPO: PPO with a compiled backward pass and Muon."""
