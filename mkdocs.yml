site_name: feedcheck
site_dir: build/site
# Highlighting would be fetched from another host.
theme: { name: readthedocs, highlightjs: false }
strict: true
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
nav:
  - index.md
  - Tutorials: [job-tutorial.md, tutorial.md]
  - Guides: [adapters.md, files.md, ranks.md, trainers.md, pretraining.md, ci.md, regressions.md, troubleshooting.md]
  - Reference:
      - reference.md
      - contracts/epoch.md
      - contracts/resume.md
      - contracts/partition.md
      - contracts/job.md
      - contracts/reduce.md
      - contracts/mix.md
      - contracts/pack.md
      - contracts/deshard.md
      - contracts/detect.md
      - contracts/count.md
      - contracts/exhaust.md
      - contracts/deliver.md
      - contracts/tensorflow.md
      - audit.md
      - scoreboard.md
      - catalogue.md
      - survey.md
      - glossary.md
  - How it works: [design.md, watching.md, benchmarks.md, mutation.md]
