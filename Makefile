# Each target makes the virtual environment that it needs, with the versions in constraints.txt.
PYTHON ?= python3
SETUP = Makefile pyproject.toml constraints.txt

.PHONY: demo docs test test-part test-install test-versions test-ecosystem bench bench-learning bench-ppo bench-ppo-learning

# $(call install,FOLDER,ARGUMENTS FOR PIP)
define install
	$(PYTHON) -m venv $(1)
	$(1)/bin/python -m pip install --quiet $(2)
endef
TORCH = $(shell grep '^torch==' constraints.txt)

.venv/for-demo: $(SETUP)
	$(call install,.venv,-c constraints.txt -e .)
	touch $@

.venv/for-test: $(SETUP)
	$(call install,.venv,-c constraints.txt -e ".[test]")
	touch $@ .venv/for-demo

demo: .venv/for-demo
	.venv/bin/pendulum-rl demo

# The manual as a site, in build/docs. A broken link is an error.
docs: .venv/for-test
	.venv/bin/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

# One part's tests alone, as in `make test-part PART=agents/ppo`.
test-part: .venv/for-test
	.venv/bin/pytest -n auto --maxprocesses 4 --dist worksteal tests/$(PART)

test: .venv/for-test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/pytest -n auto --maxprocesses 4 --dist worksteal

# The demo from a wheel and from a git URL, installed read-only outside the checkout.
test-install: .venv/for-test
	.venv/bin/pytest tests/test_install.py -m install

# The tests with every dependency at its floor, and then with the newest on Python 3.13.
# FLOORS is each "name>=version" in pyproject.toml's [project] tables, as name==version.
FLOORS = $(shell sed -n '/^\[project\]/,/^\[project.scripts\]/p' pyproject.toml \
	| grep -oE '"[^" ]+>=[0-9.]+' | sed 's/>=/==/; s/$$/"/')
NEWEST_PYTHON ?= python3.13
test-versions:
	$(call install,.venv-oldest,$(FLOORS) -e ".[test]")
	.venv-oldest/bin/pytest -n auto --maxprocesses 4 --dist worksteal
	$(NEWEST_PYTHON) -m venv .venv-newest
	.venv-newest/bin/python -m pip install --quiet --upgrade $(TORCH) gymnasium stable-baselines3 -e ".[test]"
	.venv-newest/bin/pytest -n auto --maxprocesses 4 --dist worksteal

# These libraries pin other versions than ours, and RLlib pins its own Gymnasium.
# RL Zoo imports requests without declaring it.
.venv-ecosystem/ready: $(SETUP)
	$(call install,.venv-ecosystem,$(TORCH) -e . pytest hypothesis rl_zoo3==2.9.2 requests torchrl==0.15.0 tianshou==2.1.0 skrl==2.1.1)
	touch $@

.venv-rllib/ready: $(SETUP)
	$(call install,.venv-rllib,$(TORCH) -e . pytest hypothesis "ray[rllib]==2.61.0")
	touch $@

test-ecosystem: .venv-ecosystem/ready .venv-rllib/ready
	.venv-ecosystem/bin/pytest tests/test_ecosystem.py -m ecosystem -k "not rllib"
	.venv-rllib/bin/pytest tests/test_ecosystem.py -m ecosystem -k rllib

# gymnasium-cartpole-swingup asks for plain pygame, which would overwrite pygame-ce.
.venv-bench/ready: $(SETUP)
	$(call install,.venv-bench,$(TORCH) -e . envpool==1.2.5 gymnax==1.1.0 moviepy mujoco opencv-python-headless)
	.venv-bench/bin/python -m pip install --quiet --no-deps gymnasium-cartpole-swingup==0.1.8
	touch $@

bench: .venv-bench/ready
	.venv-bench/bin/python benchmarks/speed.py
	.venv-bench/bin/python benchmarks/interfaces.py

bench-learning: .venv/for-test
	OMP_NUM_THREADS=1 .venv/bin/python benchmarks/time_to_solve.py

# rejax needs an older gymnax than `bench` has.
.venv-rejax/ready: $(SETUP)
	$(call install,.venv-rejax,$(TORCH) -e . rejax==0.1.3 gymnax==0.0.9)
	touch $@

bench-ppo: .venv-rejax/ready
	.venv-rejax/bin/python benchmarks/ppo_speed.py

bench-ppo-learning: .venv/for-test
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 .venv/bin/python benchmarks/ppo_time_to_solve.py
