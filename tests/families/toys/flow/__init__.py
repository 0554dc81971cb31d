"""A toy family of flow models, which the tests drop into `pipelines/flow/families/toy/`."""
