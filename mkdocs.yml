site_name: undercause
site_dir: out/site
use_directory_urls: false
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warnings: false }
            inherited_members: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - choosing.md
  - Tutorials:
      - tutorials/clean-eeg.md
      - tutorials/find-heartbeat.md
      - tutorials/find-behaviours.md
      - tutorials/analyse-experiment.md
      - tutorials/monitor-plant.md
  - Data:
      - reading.md
      - formats.md
      - real-signals.md
      - sensors.md
      - video.md
  - Results:
      - trust.md
      - graph.md
      - regimes.md
      - experiments.md
      - cleaning.md
      - questions.md
      - monitoring.md
      - report.md
  - Reference:
      - estimators.md
      - cli.md
      - api.md
      - model-files.md
      - speed.md
  - Method and evidence:
      - method.md
      - scoreboard.md
      - benchmarks.md
      - papers.md
      - architecture.md
