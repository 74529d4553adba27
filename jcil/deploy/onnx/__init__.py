"""A model as ONNX, translated from the program that JAX traces, so that no network is written a second time."""
