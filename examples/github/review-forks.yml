# Add this beside review.yml. It runs from the default branch, and checks nothing out.
# Create the environment `patchjury-forks` with required reviewers: each run waits for one of them.
name: patchjury for forks
on:
  workflow_run:
    workflows: [patchjury]
    types: [completed]
permissions:
  actions: read
  contents: read
  issues: read
  pull-requests: write
  statuses: write
jobs:
  review:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      github.event.workflow_run.head_repository.full_name != github.repository
    runs-on: ubuntu-latest
    environment: patchjury-forks
    concurrency:
      group: patchjury-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}
      cancel-in-progress: true
    steps:
      - uses: OWNER/patchjury@main
        with:
          block: false # The same as in the other workflow.
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
