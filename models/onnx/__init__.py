"""A version's network as an ONNX graph. Its modules import onnx, which is an extra, so callers import them lazily.

The graph computes in float64 with rows on the last axis, as the estimators do.
"""
