"""The review desk: who holds which case, and which rulings are on their way. See docs/guides/run-a-review-team.md."""
