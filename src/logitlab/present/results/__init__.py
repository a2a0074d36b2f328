"""How each result reads. Importing this registers them all with `describe`."""

from logitlab.present.results import summary

__all__ = ["summary"]
