"""What a user declares, and its compilation into one frozen object."""
