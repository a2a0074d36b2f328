site_name: logitlab
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Jobs: [report.md, data.md, fitting.md, inference.md, experiments.md, smooth-terms.md, smooths.md, models.md, checking.md, multilevel.md, few-groups.md, clusters.md, mortality.md, nests.md, stands.md, export.md, abundance.md, matched.md, balance.md, percentages.md, families.md, bayes.md]
  - Extras: [scale.md, maps.md, sklearn.md]
  - Look-up: [from-r.md, reference.md, limits.md, coverage.md, validity.md, figures.md, architecture.md]
