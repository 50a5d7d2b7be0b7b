"""The Python API: fitting a model to a user's photographs, using it and saving it."""
