"""Studies on data simulated from known truth. Each module adds its own to `study.STUDIES`."""
