name: metafix
description: Repair Python code from its tests, and report what changed.

inputs:
  paths:
    description: Task files, folders of them, or pytest paths, one on each line.
    required: true
  working-directory:
    description: Where the paths start from.
    default: .
  api-key:
    description: The endpoint's key. With no key and no endpoint, the built-in search works alone.
  base-url:
    description: An OpenAI-compatible endpoint.
  model:
    description: The model's name.
  python:
    description: The project's interpreter. By default the active environment, else .venv, else python3.
  dry-run:
    description: If true, change no file. The patch is still saved.
  jobs:
    description: Tasks to run at once.
  shard:
    description: I/N, to take the Ith of N shares of the tasks.
  total-cost:
    description: Most US dollars for all tasks.
  total-seconds:
    description: Time for all tasks.

outputs:
  exit-code:
    description: The exit code of `metafix run`. The step fails unless it is 0.
    value: ${{ steps.run.outputs.exit-code }}
  changed:
    description: true if there is a patch, even one that leaves a task unmet.
    value: ${{ steps.run.outputs.changed }}
  reports:
    description: A folder outside the checkout with fix.patch, summary.md, junit.xml and report.html.
    value: ${{ steps.run.outputs.reports }}

runs:
  using: composite
  steps:
    # metafix needs Python 3.11. The project keeps whichever interpreter it has.
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        update-environment: false

    # From the action's own checkout: the name metafix on PyPI is an unrelated package.
    - id: install
      name: Install metafix
      shell: bash
      env:
        OWN_PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$OWN_PYTHON" -m venv "$RUNNER_TEMP/metafix-venv"
        "$RUNNER_TEMP/metafix-venv/bin/pip" install --quiet --disable-pip-version-check \
          --constraint "$GITHUB_ACTION_PATH/requirements.lock" "$GITHUB_ACTION_PATH"

    # Inputs arrive as variables. Written into the script, they would be run as shell code.
    - id: run
      name: Run metafix
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_API_KEY: ${{ inputs.api-key }}
        INPUT_BASE_URL: ${{ inputs.base-url }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_DRY_RUN: ${{ inputs.dry-run }}
        INPUT_JOBS: ${{ inputs.jobs }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_TOTAL_COST: ${{ inputs.total-cost }}
        INPUT_TOTAL_SECONDS: ${{ inputs.total-seconds }}
      run: |
        # An empty input leaves the job's own variable as it is.
        for name in OPENAI_{API_KEY,BASE_URL} METAFIX_{MODEL,PYTHON,DRY_RUN,JOBS,SHARD,TOTAL_COST,TOTAL_SECONDS}; do
          input="INPUT_${name#*_}"
          if [[ -n "${!input}" ]]; then export "$name=${!input}"; fi
        done
        # A job usually installs the project's dependencies straight into the python3 on its PATH.
        if [[ -z "${METAFIX_PYTHON:-}${VIRTUAL_ENV:-}${CONDA_PREFIX:-}" && ! -d .venv && ! -d "$GITHUB_WORKSPACE/.venv" ]]; then
          export METAFIX_PYTHON=python3
        fi
        paths=()
        while read -r path; do
          if [[ -n "$path" ]]; then paths+=("$path"); fi
        done <<< "$INPUT_PATHS"

        reports="$(mktemp -d "$RUNNER_TEMP/metafix-reports.XXXXXX")"
        code=0
        "$RUNNER_TEMP/metafix-venv/bin/metafix" run \
          --patch "$reports/fix.patch" --markdown "$reports/summary.md" \
          --junit "$reports/junit.xml" --html "$reports/report.html" -- "${paths[@]}" || code=$?

        if [[ -s "$reports/fix.patch" ]]; then changed=true; else changed=false; fi
        printf '%s\n' "exit-code=$code" "changed=$changed" "reports=$reports" >> "$GITHUB_OUTPUT"
        exit "$code"
