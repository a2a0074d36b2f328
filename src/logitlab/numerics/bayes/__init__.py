"""The posterior density, and functions of many draws."""
