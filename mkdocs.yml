site_name: registry-core
site_dir: build/site
use_directory_urls: false  # So that pages also open from a folder, though search needs a server.
strict: true
hooks: [scripts/site_pages.py]
watch: [README.md, registry_core]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /repository/

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search:
      separator: '[\s\-.,()/]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_if_no_docstring: true
            show_attribute_values: false
            show_signature_annotations: true
            separate_signature: true
            signature_crossrefs: true
            line_length: 80
            inherited_members: true
            members_order: source
            filters: ["!^_"]
            docstring_style: null

# The hooks add the API reference, from api.md and toolkit.md.
nav:
  - Home: index.md
  - Guides:
      - guides/pretrain.md
      - guides/chat.md
      - guides/classify.md
      - guides/translate.md
      - guides/bert-t5.md
      - guides/word-vectors.md
      - guides/sweep.md
      - guides/plugin.md
  - Text:
      - corpora.md
      - own-text.md
      - conversations.md
      - sources.md
      - transforms.md
  - Token ids:
      - encoders.md
      - datasets.md
      - exports.md
      - embeddings.md
  - Training:
      - batches.md
      - training.md
      - objectives.md
      - samplers.md
      - experiments.md
  - Reference:
      - commands.md
      - contracts.md
      - dataset-format.md
      - performance.md
      - migrating.md
      - repository/CHANGELOG.md
      - repository/CONTRIBUTING.md
