"""The models of an app's learned questions, while it decides."""
