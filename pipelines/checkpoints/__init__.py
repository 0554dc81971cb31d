"""What the families' loaders share: reading files, mapping keys, and filling networks strictly.

Internal. A loader takes an entry and a `Backend`, and returns an object that the pool can keep.
"""
