"""What a fitted model did with its training samples, and what looks wrong."""
