# The manual. `mkdocs build --strict` writes it to build/site, and `mkdocs serve` previews it.
site_name: gr-gensec
site_description: A GNU Radio testbed for generative 3D semantic communication
site_dir: build/site

theme:
  name: material
  font: false # Use system fonts, so that the site loads no fonts from another host.
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes
    - navigation.sections
    - search.highlight
    - search.suggest

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [models, gr-gensec/python, calibration, tools]
          options:
            docstring_style: google
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

markdown_extensions:
  - tables
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.snippets:
      check_paths: true
  - pymdownx.superfences

# Each of these is a warning, which --strict turns into a failure.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  not_found: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorials:
      - Getting started: tutorials/getting-started.md
      - A first flowgraph: tutorials/first-flowgraph.md
      - Your DeepJSCC model: tutorials/deep-jscc.md
      - Your own codec: tutorials/own-codec.md
      - Using Python: tutorials/python.md
  - Guides:
      - Installation: guides/install.md
      - Scans: guides/scans.md
      - Surfaces: guides/surfaces.md
      - Scenes from photos: guides/scenes.md
      - Live streams: guides/live-streams.md
      - Giving the demo: guides/demo.md
      - Radios: guides/radios.md
      - Sweeps: guides/sweeps.md
      - Baselines: guides/baselines.md
      - Training: guides/training.md
      - Channel estimation: guides/channel-estimation.md
      - Keypoints: guides/keypoints.md
  - Reference:
      - Command line: reference/command-line.md
      - Blocks and flowgraphs: reference/blocks.md
      - PHY format: reference/air-format.md
      - File and socket formats: reference/formats.md
      - Glossary: reference/glossary.md
      - Python API:
          - reference/api/index.md
          - Codecs: reference/api/codecs.md
          - Point clouds: reference/api/point-clouds.md
          - Link: reference/api/link.md
          - Modem: reference/api/modem.md
          - Training channel: reference/api/training-channel.md
  - Results:
      - results/index.md
      - Small objects: results/objects.md
      - Scans: results/scans.md
      - Images: results/images.md
      - Scenes: results/scenes.md
      - Channel estimation: results/channel-estimation.md
      - Modem: results/modem.md
      - Speed: results/speed.md
  - Design:
      - Architecture: design/architecture.md
      - Point codec: design/point-codec.md
      - Dense codec: design/dense-codec.md
      - Image codec: design/image-codec.md
      - Relation to the papers: design/papers.md
  - Contributing: contributing.md
