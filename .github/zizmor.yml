rules:
  self-repository:
    # It asks for `uses: $/...`, which actionlint 1.7.12 rejects. Each `./` follows a checkout of
    # the commit that the workflow itself came from.
    disable: true
