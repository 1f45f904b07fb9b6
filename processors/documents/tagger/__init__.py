"""An extractor that learns a short span from labelled texts."""
