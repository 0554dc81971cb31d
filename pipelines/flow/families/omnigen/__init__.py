"""What only OmniGen's family needs, the built-in flow model included: its prompts and its masks."""
