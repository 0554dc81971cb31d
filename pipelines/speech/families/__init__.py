"""The families of speech models, each whole in one folder."""
