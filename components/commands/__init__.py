"""The subcommands of `triptych`. All are internal, and none imports torch until it runs.

A command prints its files' paths, or its JSON, to standard output, and all else to standard error.
"""
