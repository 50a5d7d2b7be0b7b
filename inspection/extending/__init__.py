"""Methods and data sets from outside: finding them, and holding them to the contract."""
