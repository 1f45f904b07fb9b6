"""Archives of cases in Parquet files."""
