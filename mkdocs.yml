site_name: cigopt
site_description: How far a likelihood result can be trusted
strict: true
validation:
  anchors: warn
  omitted_files: warn
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
            members_order: source
            filters:
              - "!^_"
              - "!^(formulate|direct|routes|answer|solution|solve_with|describe|headline|subject|locate|read_target|curve|unpenalized)$"
            merge_init_into_class: true
            docstring_options:
              warnings: false
nav:
  - index.md
  - Your job:
      - audit.md
      - regression.md
      - responses.md
      - penalties.md
      - curves.md
      - empirical-bayes.md
      - command-line.md
      - coming-from.md
  - The questions behind it:
      - calibration.md
      - existence.md
      - stability.md
      - sensitivity.md
      - empirical-likelihood.md
      - priors.md
  - Problems:
      - constraints.md
      - fitting.md
      - families.md
      - regions.md
      - boundaries.md
      - graphs.md
  - Solving:
      - solvers.md
      - reliability.md
      - benchmarks.md
      - limits.md
  - Reference:
      - extending.md
      - architecture.md
      - papers.md
      - api.md
