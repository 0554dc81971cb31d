"""The entries of the published models."""

from pipelines.catalog import families

ENTRIES = [entry for entry in families.releases() if not entry.built_in]
