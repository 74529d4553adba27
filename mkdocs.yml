site_name: jcil
strict: true
exclude_docs: "*.py"
validation: {anchors: warn, omitted_files: warn}
theme: readthedocs
markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.superfences:
      custom_fences:
        - {name: mermaid, class: mermaid, format: !!python/name:pymdownx.superfences.fence_div_format ""}
extra_javascript:
  - https://unpkg.com/mathjax@3/es5/tex-mml-chtml.js
  - https://unpkg.com/mermaid@11/dist/mermaid.min.js
nav:
  - index.md
  - Tutorials: [tutorial.md, research.md]
  - How to: [own-images.md, deploying.md, data.md, backbones.md, configuration.md, runs.md, sweeps.md, reports.md, launch.md, python.md, own-method.md, testing-a-loss.md]
  - Explanation: [concepts.md, choosing.md, fact.md, lo2ln.md, co2l.md, methods.md, rivals.md, architecture.md]
  - Reference: [options.md, api.md, results.md, performance.md]
