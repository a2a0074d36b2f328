"""The parts of a projection: the list of trees, and the two ways of carrying it through the periods."""
