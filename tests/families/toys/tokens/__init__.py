"""A toy family of tokens models, which the tests drop into `pipelines/tokens/families/toy/`."""
