"""What can be done about dead letters: grouping them by cause, showing them, and editing them."""
