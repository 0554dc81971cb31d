"""The mosaic's family. Its methods import torch, so that listing the models does not."""

from pipelines.tokens.family import Family


class MosaicFamily(Family):
    def load(self, entry, backend):
        from .model import load_mosaic

        return load_mosaic(entry, backend)

    def load_decoder(self, entry):
        from .model import paint

        return paint

    def embed_condition(self, model, settings, run):
        network = model.network
        return network.embed(settings.prompt, settings.count), network.embed("", settings.count)
