"""The networks that families share, with no reading of files and no sampling. Internal.

In shapes, B is the batch, T a sequence's length and d the size of one attention head. The names of
a network's attributes are the keys of the built-in models' files, so they must not change.
"""
