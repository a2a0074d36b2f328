"""Smooth terms. Each builds its columns and its penalty, and builds the same columns again for new rows."""
