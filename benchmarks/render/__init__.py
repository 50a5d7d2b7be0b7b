"""From cells to Markdown, CSV and figures."""
