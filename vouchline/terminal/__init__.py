"""What any layer may show on the terminal while it works. It imports nothing else of Vouchline."""
