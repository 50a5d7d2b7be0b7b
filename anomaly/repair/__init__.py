"""Our own method: an autoencoder that removes synthetic defects, and a head that segments them."""
