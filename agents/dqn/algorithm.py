"""SB3's DQN, for recipes."""

from stable_baselines3 import DQN

from agents.common.budget import Budgeted


class BudgetedDQN(Budgeted, DQN):
    """DQN whose learning rate and exploration follow a recipe's budget. `DQN.load` opens its models."""
