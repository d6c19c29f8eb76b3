"""Tracking the power of background noise, and suppressing it. There are no weights here."""
