"""Row functions, links, and the likelihood of a design."""
