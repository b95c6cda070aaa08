"""The `iris-service` command."""

import atexit
import gc
import os

# BLAS threads cost more than they gain on matrices this narrow, and starting them delays NumPy's import.
# This must be set before that import. Workers and subprocesses inherit it.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Imports allocate many objects and free few, so collecting during them, or at exit, only delays a command.
gc.set_threshold(300_000)
atexit.register(gc.freeze)
