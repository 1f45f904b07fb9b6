"""The five stages. None imports another."""
