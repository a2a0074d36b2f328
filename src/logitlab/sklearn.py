"""The scikit-learn estimator. Importing this needs the extra `[sklearn]`."""

from logitlab.arguments import require_extra

require_extra("sklearn", "sklearn", "LogitClassifier")

from logitlab.interop.classifier import LogitClassifier  # noqa: E402

__all__ = ["LogitClassifier"]
