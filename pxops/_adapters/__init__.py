"""Other libraries' arrays. Each adapter is imported when its first array arrives.

An adapter module has a function for each public one, under the same name and signature, and for
those of `_packing` and the two row functions of `_compress`, which are behind `Mask`.
"""
