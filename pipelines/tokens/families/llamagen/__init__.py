"""LlamaGen: class-conditioned and text-conditioned image tokens."""
