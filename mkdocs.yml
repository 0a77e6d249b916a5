# make docs gathers the pages, and the files that they link to, in build/pages.
site_name: bayes_lds
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false
theme: readthedocs
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_root_heading: true
            show_source: false
            heading_level: 2
nav:
  - README.md
  - docs/tutorial.md
  - Case studies: [docs/case-proteomics.md, docs/case-circadian.md, docs/case-patients.md]
  - Using it: [docs/input.md, docs/observation.md, docs/results.md, docs/screening.md, docs/alignment.md, docs/checks.md, docs/tools.md]
  - Models: [docs/profile-mixture.md, docs/kalman.md, docs/bayes.md]
  - Evidence: [docs/studies.md, docs/benchmarks.md, docs/papers.md]
  - Reference: [docs/reference.md, docs/api.md]
  - The project: [CHANGELOG.md, CONTRIBUTING.md, docs/code.md]
