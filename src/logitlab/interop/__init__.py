"""scikit-learn and rasters. Each imports its library when used."""
