"""The app's nodes and actions. Each is a Temporal activity type."""
