site_name: cigopt
site_description: How far a likelihood result can be trusted
strict: true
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
              - "!^(formulate|direct|routes|answer|solution|solve_with|describe|headline|subject|locate|read_target|curve)$"
            merge_init_into_class: true
            docstring_options:
              warnings: false
nav:
  - index.md
  - constraints.md
  - Does the estimate exist?:
      - existence.md
      - boundaries.md
      - graphs.md
  - Is it stable?:
      - fitting.md
      - stability.md
      - empirical-bayes.md
  - How much comes from the model?:
      - sensitivity.md
      - families.md
      - regions.md
      - empirical-likelihood.md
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
