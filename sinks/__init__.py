"""Where results go from the topics: DuckDB, Parquet archives, Prometheus, reports and the terminal."""
