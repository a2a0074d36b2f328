"""Rows whose predictors move within their interval, so that each unit of time has its own risk."""
