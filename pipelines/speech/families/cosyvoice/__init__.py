"""What only Fun-CosyVoice3 and Fun-CineForge need: their prompts, voice features and mel flow."""
