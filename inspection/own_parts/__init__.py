"""A detector for a user's own photographs: fitting it, using it, saving it."""
