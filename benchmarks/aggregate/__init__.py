"""From runs to a table's cells."""
