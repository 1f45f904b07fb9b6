"""The DuckDB file that holds a copy of an app's topics."""
