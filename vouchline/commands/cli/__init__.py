"""What the commands share: the parser, loading an app, reading input files and stored cases, and printing results."""
