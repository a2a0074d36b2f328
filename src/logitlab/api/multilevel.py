"""The calls of a fit that concern its group terms."""

from logitlab.api.fields import Fields


class MultilevelCalls(Fields):
    __slots__ = ()
