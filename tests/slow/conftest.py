# Imported before a test moves the home folder, so that the weights are downloaded only once.
import huggingface_hub.constants  # noqa: F401
