# Repairs failing tests with metafix, and opens a pull request for each failure.
name: Repair
on:
  push:
    branches: [<< branch|quoted >>]
  # A fork's pull request gets no secret and no pull request of its own: its patch is in the job's summary.
  pull_request:
  workflow_dispatch:
permissions: {}
concurrency: metafix-${{ github.ref }}

jobs:
  repair:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    outputs:
      found: ${{ steps.metafix.outputs.changed == 'true' || steps.metafix.outputs.suggested == 'true' }}
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 10 # so that metafix can name the commit that broke a test
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "<< python >>"
      - name: Install the project
        {% if folder %}
        working-directory: << folder|quoted >>
        {% endif %}
        run: |
          {% for line in install %}
          << line >>
          {% endfor %}
      # Ubuntu 24.04 refuses them by default. Without them, tests get no loopback and no process pools.
      - name: Allow user namespaces, for metafix's sandbox
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0 || echo "Left as it is."
      - uses: actions/cache/restore@v5
        with:
          path: << (inside ~ "snapshots/metafix")|quoted >>
          key: metafix-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: metafix-
      - id: metafix
        uses: << action >>
        with:
          {% if folder %}
          working-directory: << folder|quoted >>
          {% endif %}
          {% if command %}
          command: << command|quoted >>
          {% endif %}
          api-key: ${{ secrets.OPENAI_API_KEY }}
          dry-run: true # the patch goes into a pull request, by the job below
          total-cost: 1 # US dollars
          total-seconds: 900
      # A failure that is not repaired fails the step above. What was learned and found is still worth keeping.
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v5
        with:
          path: << (inside ~ "snapshots/metafix")|quoted >>
          key: metafix-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() && steps.metafix.outputs.reports }}
        uses: actions/upload-artifact@v7
        with:
          name: metafix
          path: ${{ steps.metafix.outputs.reports }}
          overwrite: true

  # The only job that may write, and it runs none of the project's code.
  propose:
    needs: repair
    if: ${{ !cancelled() && needs.repair.outputs.found == 'true' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          name: metafix
          path: ${{ runner.temp }}/metafix
      - uses: << action >>
        with:
          reports: ${{ runner.temp }}/metafix
          token: ${{ github.token }}
