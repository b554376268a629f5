"""The CUDA back end: the kernels in `_kernels/`, and the host code that picks and launches them.

From the bottom up: `_compiler` and `_driver` talk to CUDA; `_arrays` and `_queue` hold a call's
memory; `_operands` describes it to kernels; `_backend`, `_join` and `_sum` are the primitives;
`_plans` repeats a call's launches; `_library` is what the adapters build on.
"""
