"""The extractors and deciders that read documents, and the retrieval of a long text's relevant sections."""
