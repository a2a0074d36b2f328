"""The migration from version 1 of the saved format. It knows only JSON, so that no later change can break it."""

from typing import Any

_METHOD_NAMES = {
    "MaximumLikelihood": "ml",
    "Firth": "firth",
    "Ridge": "ridge",
    "Quadrature": "quadrature",
    "Laplace": "laplace",
    "Mql": "mql",
    "Pql": "pql",
    "Gee": "gee",
    "Bayes": "bayes",
    "Published": "published",
}


def to_version_2(model: Any) -> dict[str, Any]:
    spec, options, estimate = ({**model[key]} for key in ("spec", "options", "estimate"))
    # The formula language had no constants then, so these names were always columns.
    columns = [*spec["dot"], *(name for name in ("pi", "Inf") if name in spec["text"] and not spec["dot"])]
    method, robust = _method(options["method"]), options["robust"]
    return {
        "design": {
            "formula": spec["text"],
            "formula_columns": columns,
            "columns": spec["sources"],
            "variables": spec["shapes"],
            "between_sets": [],
            **{key: spec[key] for key in ("constants", "group_levels", "aliased")},
        },
        "options": {
            "roles": options["roles"] | {"advance": {}},
            "family": "binomial",
            "link": options["link_name"],
            "method": method,
            "method_given": method["name"] not in ("ml", "quadrature") or bool(method["settings"].get("nodes")),
            "robust": {"type": "Cluster", **robust} if isinstance(robust, dict) else robust,
            "prevalence": options["prevalence"],
            "survival": None,
            "subset": None,
            "missing": None,
            "small_sample": False,
            "matched": False,
        },
        "estimate": estimate
        | {"notes": _notes(estimate["notes"]), "family_parameters": [], "allowance": None, "smoothing": None},
        "notes": _notes(model["notes"]),
        "typical": {"few_values": {}, "quartiles": {}, "shares": {}, "value_shares": {}, "nested": None},
        "statistics": model["statistics"] and model["statistics"] | {"sets": 0},
        **{key: model[key] for key in ("response", "fingerprint")},
        "posterior": _posterior(model["posterior"]),
    }


def _posterior(posterior: Any) -> Any:
    """The information of each group's rows was not kept. Only the allowance for few groups needs it."""
    if posterior is None:
        return None
    terms = [
        {**term, "information": {**term["covariance"], "values": [0.0] * len(term["covariance"]["values"])}}
        for term in posterior["terms"]
    ]
    return {**posterior, "terms": terms}


def _method(method: Any) -> dict[str, Any]:
    settings = {**method}
    name = _METHOD_NAMES[settings.pop("type")]
    return {"name": f"{name}{settings.get('order', '')}", "settings": settings}


def _notes(notes: Any) -> list[dict[str, Any]]:
    return [{"code": "saved_note", "columns": [], "levels": [], "rows": [], **note} for note in notes]
