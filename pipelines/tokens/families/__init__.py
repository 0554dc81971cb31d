"""The families of image-token models, each whole in one folder."""
