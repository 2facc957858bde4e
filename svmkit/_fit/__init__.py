"""From labels to binary problems, and from their solutions to a model."""
