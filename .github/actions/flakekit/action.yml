name: flakekit
description: Hunt Go tests for flakes, measure how often they fail, or merge the reports of shards. Set up Go first.
inputs:
  command:
    description: run to repeat the tests, or hunt to provoke their flakes.
    default: run
  since:
    description: For a hunt, a git ref. Only what has changed since then is hunted. Check out with fetch-depth 0.
    default: ""
  baseline:
    description: For a hunt, the file of accepted findings.
    default: ""
  packages:
    description: Package patterns, separated by spaces or lines.
    default: ./...
  runs:
    description: For run, the number of runs over all shards.
    default: "100"
  shard:
    description: I/N, counting from 0, to do one part of the runs.
    default: 0/1
  flags:
    description: More flags for the command, one on each line, such as --tags=integration.
    default: ""
  merge:
    description: A folder of shards' reports. If it is set, they are merged and no test is run.
    default: ""
  max-failure-rate:
    description: The share of runs that may fail, such as 2%.
    default: "0"
  out:
    description: The report's folder.
    default: flakekit-report
  fail:
    description: Whether failed tests, findings and inconclusive results fail the step. An error always does.
    default: "true"
  working-directory:
    description: The tested module's folder. Other paths are relative to it.
    default: .
outputs:
  status:
    description: flakekit's exit status.
    value: ${{ steps.flakekit.outputs.status }}
runs:
  using: composite
  steps:
    - id: flakekit
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs go through the environment, so that they stay text.
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_SINCE: ${{ inputs.since }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_PACKAGES: ${{ inputs.packages }}
        INPUT_RUNS: ${{ inputs.runs }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_FLAGS: ${{ inputs.flags }}
        INPUT_MERGE: ${{ inputs.merge }}
        INPUT_MAX_FAILURE_RATE: ${{ inputs.max-failure-rate }}
        INPUT_OUT: ${{ inputs.out }}
        INPUT_FAIL: ${{ inputs.fail }}
      run: '"$GITHUB_ACTION_PATH/run.sh"'
