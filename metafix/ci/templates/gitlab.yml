# Repairs failing tests with metafix. Apply its artifact with `git apply metafix-reports/fix.patch`.
metafix:
  image: python:<< python >>
  stage: << stage|quoted >>
  needs: [] # so that it runs even when an earlier stage fails
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  cache:
    key: metafix
    paths: [<< (inside ~ "snapshots/metafix")|quoted >>]
    when: always
  variables:
    PROJECT_FOLDER: << (folder or ".")|quoted >>
    TOOL_SOURCE: << source|quoted >>
    METAFIX_FALLBACK_PYTHON: python
    METAFIX_TOTAL_COST: "1"
  before_script:
    - cd "$PROJECT_FOLDER"
    {% for line in install %}
    - << line >>
    {% endfor %}
    # In an environment of its own, since it may need a newer Python than the project's.
    - python -m pip install uv
    - UV_TOOL_BIN_DIR=/usr/local/bin uv tool install --python ">=3.11" "$TOOL_SOURCE"
  script:
    - reports="$CI_PROJECT_DIR/metafix-reports"
    - >-
      metafix run --dry-run --patch "$reports/fix.patch" --markdown "$reports/summary.md"
      --junit "$reports/junit.xml" --html "$reports/report.html"
      {% if command %}
      -- << command >>
      {% endif %}
  artifacts:
    when: always
    paths: [metafix-reports]
    reports:
      junit: metafix-reports/junit.xml
