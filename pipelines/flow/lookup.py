"""Finding the family of a flow model."""

from pipelines.flow.family import family_of as family_of
