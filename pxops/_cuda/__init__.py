"""The CUDA back end: the kernels in `_kernels/`, and the host code that picks and launches them.

`_compiler` and `_driver` talk to CUDA. `_queue` and `_arrays` hold a call's memory, and `_operands`
describes it to kernels. `_backend`, `_assign`, `_join` and `_sum` are the primitives. `_plans`
keeps a call's launches, which `_replay` finds and repeats.
"""
