name: patchjury review
description: Judge a pull request against a checklist that was written without seeing it.
branding:
  icon: check-square
  color: green

inputs:
  model:
    description: PROVIDER:NAME, or a bare name with base-url. By default it follows the API key in the step's env.
  author-model:
    description: The model that writes the rubric.
  judge-model:
    description: The model that judges the change.
  base-url:
    description: An OpenAI-compatible server. Its key, if it needs one, goes in PATCHJURY_API_KEY.
  max-cost:
    description: The limit for one run, in US dollars.
    default: "2"
  threshold:
    description: Also require this score, from 0 to 1.
  votes:
    description: Judge this many times, and take the majority.
  block:
    description: Fail the job, and mark the commit, unless the change is accepted.
    default: "false"
  override-label:
    description: The label that lifts the block.
    default: patchjury-override
  comment:
    description: Keep one comment on the pull request. It also carries the rubric from push to push.
    default: "true"
  folder:
    description: The folder of a monorepo that the review concerns. It needs actions/checkout first.
    default: "."
  github-token:
    description: Reads the pull request and writes the comment.
    default: ${{ github.token }}

outputs:
  result:
    description: accepted, not accepted or not reviewed.
    value: ${{ steps.review.outputs.result }}
  score:
    description: From 0 to 1, or empty where the change was not reviewed.
    value: ${{ steps.review.outputs.score }}
  reports:
    description: The folder that holds review.html, review.sarif and review.xml.
    value: ${{ steps.review.outputs.reports }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.13"
        update-environment: false

    - name: Install patchjury
      shell: bash
      # Python would import from the workspace, which may hold the pull request's files.
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv patchjury-venv
        patchjury-venv/bin/python -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"

    - id: review
      name: Review
      shell: bash
      # Inputs reach the script as variables, so that none is ever read as shell code.
      env:
        GH_TOKEN: ${{ inputs.github-token }}
        MODEL: ${{ inputs.model }}
        AUTHOR_MODEL: ${{ inputs.author-model }}
        JUDGE_MODEL: ${{ inputs.judge-model }}
        BASE_URL: ${{ inputs.base-url }}
        MAX_COST: ${{ inputs.max-cost }}
        THRESHOLD: ${{ inputs.threshold }}
        VOTES: ${{ inputs.votes }}
        BLOCK: ${{ inputs.block }}
        OVERRIDE_LABEL: ${{ inputs.override-label }}
        COMMENT: ${{ inputs.comment }}
        FOLDER: ${{ inputs.folder }}
      run: |
        reports="$RUNNER_TEMP/patchjury-reports"
        echo "reports=$reports" >> "$GITHUB_OUTPUT"
        "$RUNNER_TEMP/patchjury-venv/bin/patchjury" action \
          ${MODEL:+"--model=$MODEL"} \
          ${AUTHOR_MODEL:+"--author-model=$AUTHOR_MODEL"} \
          ${JUDGE_MODEL:+"--judge-model=$JUDGE_MODEL"} \
          ${BASE_URL:+"--base-url=$BASE_URL"} \
          ${MAX_COST:+"--max-cost=$MAX_COST"} \
          ${THRESHOLD:+"--threshold=$THRESHOLD"} \
          ${VOTES:+"--votes=$VOTES"} \
          --block="$BLOCK" --override-label="$OVERRIDE_LABEL" --comment="$COMMENT" --repo="$FOLDER" \
          --html="$reports/review.html" --sarif="$reports/review.sarif" --junit="$reports/review.xml"
