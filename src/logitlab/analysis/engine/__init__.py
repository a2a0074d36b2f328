"""The one way from some rows to a number with limits.

Rows are given (`scenario`) or made up (`grid`). A `question` names the target, the interval and the scale. A reduction
takes each row or a difference of rows (`answers`), a weighted mean (`averages`), a derivative (`slopes`) or a root
(`crossings`). The fit's `Uncertainty` gives the limits.
"""
