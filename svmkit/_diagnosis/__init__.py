"""What a fitted model did with its training rows, and what looks wrong."""
