"""Train the actor-critic until it solves the cart-pole, score it, and save it."""

import gymnasium as gym

from agents import NGnetActorCritic, evaluate

env = gym.make("pendulum_envs:CartPoleSwingUp-v0")
agent = NGnetActorCritic("NGnetPolicy", env, seed=0)
agent.learn(total_timesteps=500_000)
print(evaluate(agent, "CartPoleSwingUp-v0"))
agent.save("ngnet_cart_pole")
