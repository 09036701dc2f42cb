"""The function guard, which checks and repairs a whole call before it launches anything."""
