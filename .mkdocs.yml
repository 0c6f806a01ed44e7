site_name: polars_eval
site_description: Model evaluation as a Polars namespace
exclude_docs: "*.py"
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true # verbs gain their shared arguments' help at import
            docstring_options: { warnings: false, returns_multiple_items: false }
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
nav:
  - Guides:
      - index.md
      - expressions.md
      - decisions.md
      - uncertainty.md
      - protocols.md
      - large-logs.md
      - charts.md
  - Reference:
      - inputs.md
      - metrics.md
      - calibration.md
      - multilabel.md
      - queries.md
      - residuals.md
      - segments.md
      - check.md
      - gaps.md
      - monitoring.md
      - api.md
      - scikit-learn.md
      - performance.md
      - architecture.md
