name: metafix
description: Repair Python code from its tests or a bug report, or verify a change.

inputs:
  paths:
    description: Task files, folders of them, or pytest paths, one on each line. By default, the whole project.
  command:
    description: In place of paths, the command that fails, such as `make test` or `mypy .`.
  issue:
    description: The text of a bug report or a CI log to start from, such as the body of an issue.
  verify:
    description: If true, repair nothing and judge the checked-out change. It needs the history (fetch-depth 0).
  base:
    description: For verify, what the change was made to. By default, the branch that a pull request goes into.
  services:
    description: Ports on the runner's loopback that the tests may reach, such as 5432, one on each line.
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
    description: The project's interpreter. By default its environment, else the python3 on the job's PATH.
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
  token:
    description: A token that may push and open pull requests. With it, each patch is proposed as one.
  reports:
    description: The reports of an earlier job. Nothing is repaired, and their patches are proposed.

outputs:
  exit-code:
    description: The exit code of `metafix run` or `metafix verify`. The step fails unless it is 0.
    value: ${{ steps.run.outputs.exit-code }}
  changed:
    description: true if there is a patch, even one that leaves a task unmet.
    value: ${{ steps.run.outputs.changed }}
  suggested:
    description: true if there is a patch that may be a guess.
    value: ${{ steps.run.outputs.suggested }}
  reports:
    description: A folder outside the checkout with fix.patch, summary.md, junit.xml, report.html and proposals.json.
    value: ${{ steps.run.outputs.reports }}
  pull-requests:
    description: Their addresses, separated by spaces.
    value: ${{ steps.propose.outputs.pull-requests }}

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
    # On a self-hosted runner, that Python finds its library only through LD_LIBRARY_PATH. So each step
    # adds it, after the job's own entries, which the project's Python may need.
    - id: install
      name: Install metafix
      shell: bash
      working-directory: ${{ runner.temp }} # in the checkout, `-m venv` could find a module of the project's
      env:
        OWN_PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        if [ "$RUNNER_OS" = Windows ]; then
          echo "::error title=metafix::metafix does not run on Windows; use a Linux runner"
          exit 2
        fi
        export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${OWN_PYTHON%/bin/*}/lib"
        "$OWN_PYTHON" -m venv "$RUNNER_TEMP/metafix-venv"
        "$RUNNER_TEMP/metafix-venv/bin/pip" install --quiet --disable-pip-version-check \
          --constraint "$GITHUB_ACTION_PATH/requirements.lock" "$GITHUB_ACTION_PATH"

    # Inputs arrive as variables. Written into the script, they would be run as shell code.
    - id: run
      name: Run metafix
      if: ${{ !inputs.reports }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_SERVICES: ${{ inputs.services }}
        INPUT_ISSUE: ${{ inputs.issue }}
        INPUT_VERIFY: ${{ inputs.verify }}
        INPUT_BASE: ${{ inputs.base }}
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
        own_python=$(readlink -f "$RUNNER_TEMP/metafix-venv/bin/python")
        export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${own_python%/bin/*}/lib"
        "$RUNNER_TEMP/metafix-venv/bin/python" -P -m metafix.ci.action repair

    - id: propose
      name: Propose the patches
      if: ${{ !cancelled() && inputs.token && (inputs.reports || steps.run.outputs.reports) }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_REPORTS: ${{ inputs.reports || steps.run.outputs.reports }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: |
        own_python=$(readlink -f "$RUNNER_TEMP/metafix-venv/bin/python")
        export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${own_python%/bin/*}/lib"
        "$RUNNER_TEMP/metafix-venv/bin/python" -P -m metafix.ci.action propose
