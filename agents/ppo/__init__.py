"""FastPPO: PPO with a compiled backward pass and Muon, and what its swing-up recipes add."""
