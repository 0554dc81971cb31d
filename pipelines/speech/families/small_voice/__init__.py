"""What only the built-in voice needs: reading English as phonemes, and streaming its sound."""
