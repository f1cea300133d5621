"""What every estimate shares: its value and influence, its spread under a design, and its interval."""
