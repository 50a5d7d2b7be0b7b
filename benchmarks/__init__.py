"""Tables, as declarations over cached runs."""
