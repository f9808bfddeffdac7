"""A policy as an ONNX model or a C file.

`controller.py` puts the policy's forward pass between the env's observation and the env's action. Torch turns
that into ONNX, `operators.py` turns the ONNX into loops, and `c_source.py` writes those out.
"""
