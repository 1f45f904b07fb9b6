"""A guard on an agent's tool calls, as an app."""
