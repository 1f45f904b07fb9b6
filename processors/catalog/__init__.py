"""What an app declares, and the plan made of it."""
