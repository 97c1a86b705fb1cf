name: patchjury
on: pull_request
permissions: { contents: read, issues: read, pull-requests: write }
concurrency: patchjury-${{ github.event.number }}
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/patchjury@main
        env: { ANTHROPIC_API_KEY: "${{ secrets.ANTHROPIC_API_KEY }}" }
