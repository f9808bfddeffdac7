"""sb3-contrib's TQC on the native batch of the pendubot: two links and one motor."""

from sb3_contrib import TQC

from agents import evaluate, make_vec_env

ENV_ID = "PendubotSwingUp-v0"
OPTIONS = {"observation": "trig", "action_repeat": 4}

tqc = TQC(
    "MlpPolicy",
    make_vec_env(ENV_ID, 8, **OPTIONS),
    learning_rate=5e-3,
    tau=0.05,
    gamma=0.9,
    policy_kwargs={"net_arch": [64, 64]},
    seed=0,
)
tqc.learn(40_000)
print("TQC", evaluate(tqc, ENV_ID, **OPTIONS))
