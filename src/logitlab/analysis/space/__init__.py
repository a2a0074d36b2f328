"""Where rows lie, and which of them are neighbours."""
