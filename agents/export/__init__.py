"""A policy as an ONNX model or a C file. `files.py` takes these steps in turn.

1. `controller.py` puts the policy between the env's observation and the env's action. `wrappers.py` decides
   which wrappers go with it, as the `stages.py` before the policy.
2. `interface.py` finds out how often the file is to be called, and the units of its numbers.
3. `onnx_model.py` has torch turn the controller into an ONNX graph.
4. For C, `lowering.py` turns the graph's `operators.py` into `loops.py`, and `c_source.py` writes those out.
5. `checking.py` compares the result with `predict`, in the `runtimes.py` that a user would have.
"""
