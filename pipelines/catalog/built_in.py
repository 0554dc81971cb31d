"""The entries of the built-in models."""

from pipelines.catalog import families

ENTRIES = [entry for entry in families.releases() if entry.built_in]
