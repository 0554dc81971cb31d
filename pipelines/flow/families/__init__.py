"""The families of flow models, each whole in one folder."""
