paths:
  .github/workflows/compare.yml:
    ignore:
      # GitHub documents both in the `job` context. actionlint 1.7.12 does not know them yet.
      - 'property "workflow_(repository|sha)" is not defined'
