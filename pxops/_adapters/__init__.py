"""Other libraries' arrays. Each adapter is imported when its first array arrives.

An adapter has one function, `run(operation, arguments)`. It gets a function's declaration, and a
list with a value for each of its arguments.
"""
