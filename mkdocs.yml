site_name: factorflow
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - index.md
  - Guides:
      - phase-retrieval.md
      - ptychography.md
      - single-patterns.md
      - matrix-completion.md
      - tables.md
      - implicit-feedback.md
      - tensor-completion.md
      - robust-pca.md
      - models.md
      - scaling.md
      - saving.md
      - troubleshooting.md
  - Reference:
      - Overview: reference.md
      - api/index.md
      - api/methods.md
      - api/tools.md
  - Background:
      - gallery.md
      - performance.md
      - architecture.md

validation:
  anchors: warn
  omitted_files: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences

watch: [python]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            # The shared parts of the solvers' docstrings are filled in at import.
            force_inspection: true
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
            filters: ["!^_", "!^simd_level$"]  # A string has no docstring of its own.
            extensions: [docs/api/exports.py]
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
