"""Reports on a period or on one case, for the terminal and as an HTML page."""
