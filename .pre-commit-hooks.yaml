- id: mirctl-check
  name: generated FileCheck lines are current
  entry: mirctl check --update-only
  language: system
  files: \.(ll|mir|s|txt)$
  require_serial: true
- id: mirctl-update
  name: regenerate FileCheck lines
  entry: mirctl update --update-only
  language: system
  files: \.(ll|mir|s|txt)$
  require_serial: true
