"""One module a method, each from a sample to an estimate; and fitting, refitting and saving."""
