import numpy as np
from scipy.linalg import solve_discrete_are

from agents.planning.lqr import riccati_step, steady_lqr


def test_the_recursion_settles_at_the_solution_of_the_algebraic_equation():
    rng = np.random.default_rng(0)
    a = rng.normal(size=(4, 4))
    b = rng.normal(size=(4, 2))
    state_cost = cost_to_go = np.diag([1.0, 2.0, 3.0, 4.0])
    for _ in range(200):
        gains, cost_to_go = riccati_step(a, b, state_cost, cost_to_go)
    np.testing.assert_allclose(cost_to_go, solve_discrete_are(a, b, state_cost, np.eye(2)))
    np.testing.assert_allclose(gains, steady_lqr(a, b, state_cost)[0])
    assert np.abs(np.linalg.eigvals(a + b @ gains)).max() < 1 < np.abs(np.linalg.eigvals(a)).max()
