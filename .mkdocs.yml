site_name: polars_eval
site_description: Model evaluation as a Polars namespace
exclude_docs: scripts/
validation:
  anchors: warn
  not_found: info # links to examples/ leave the site; the tests follow every link
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences]
nav:
  - index.md
  - Guides:
      - guides/measuring.md
      - guides/intervals.md
      - guides/comparing.md
      - guides/thresholds.md
      - guides/risk-models.md
      - guides/segments.md
      - guides/monitoring.md
      - guides/classes.md
      - guides/numbers.md
      - guides/ranking.md
      - guides/language-models.md
      - guides/making-a-log.md
      - guides/large-logs.md
      - guides/charts.md
  - other-tools.md
  - Reference:
      - reference/index.md
      - reference/inputs.md
      - reference/metrics.md
      - reference/expressions.md
      - reference/multilabel.md
      - reference/queries.md
      - reference/regression.md
      - reference/curves.md
      - reference/thresholds.md
      - reference/calibration.md
      - reference/intervals.md
      - reference/compare.md
      - reference/leaderboards.md
      - reference/learners.md
      - reference/check.md
      - reference/coverage.md
      - reference/segments.md
      - reference/gaps.md
      - reference/windows.md
      - reference/monitoring.md
      - reference/change.md
      - reference/protocols.md
      - reference/backtests.md
      - reference/fitting.md
      - reference/assignments.md
      - reference/large-logs.md
      - reference/charts.md
      - reference/api.md
  - performance.md
  - architecture.md
  - changelog.md
