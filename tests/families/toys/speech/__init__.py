"""A toy family of speech models, which the tests drop into `pipelines/speech/families/toy/`."""
