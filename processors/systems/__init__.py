"""Ready-made apps on the engine. Nothing below knows of them."""
