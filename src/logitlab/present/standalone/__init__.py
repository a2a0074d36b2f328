"""A model as a workbook or a function that needs no logitlab.

`prediction.py` turns a fit into one arithmetic expression. `python.py`, `r.py` and `sheet.py` only spell it.
"""
