# Set two CI/CD variables: ANTHROPIC_API_KEY (masked), and PATCHJURY_SOURCE, the git URL of patchjury.
patchjury:
  image: python:3.13
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  allow_failure: true # Remove this line to block the merge.
  variables:
    GIT_DEPTH: "0"
  cache:
    # Keeps the first description and its rubric for later pushes.
    key: patchjury-$CI_MERGE_REQUEST_IID
    paths: [.patchjury/]
    when: always
  before_script:
    - python -I -m pip install --quiet "git+$PATCHJURY_SOURCE"
  script:
    - mkdir -p .patchjury
    - |
      if [ ! -f .patchjury/issue.md ]; then
        printf '%s\n\n%s\n' "$CI_MERGE_REQUEST_TITLE" "$CI_MERGE_REQUEST_DESCRIPTION" > .patchjury/issue.md
      fi
    - if [ -f .patchjury/rubrics.yaml ]; then rubric=--rubric; else rubric=--save-rubric; fi
    - >-
      patchjury review --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
      --head "${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}"
      --issue .patchjury/issue.md "$rubric" .patchjury/rubrics.yaml
      --max-cost 2 --junit review.xml --html review.html
  artifacts:
    when: always
    expose_as: patchjury review
    paths: [review.html]
    reports:
      junit: review.xml
