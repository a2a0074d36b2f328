"""The calls of a fit that concern its posterior draws."""

from logitlab.api.fields import Fields


class BayesCalls(Fields):
    __slots__ = ()
