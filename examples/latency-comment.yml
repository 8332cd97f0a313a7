# Copy this to .github/workflows/, and set the variable ONNX_ETA_SOURCE to where pip finds onnx-eta.
name: latency
on: pull_request
permissions: {contents: read, pull-requests: write}
env:
  MODEL: model.onnx
  FLAGS: --machine c7a.large --budget-ms 20 --memory-budget-mb 1024
jobs:
  predict:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, lfs: true}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install "$SOURCE"
        env: {SOURCE: "${{ vars.ONNX_ETA_SOURCE }}"}
      - name: Predict and comment
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          NUMBER: ${{ github.event.number }}
          GH_TOKEN: ${{ github.token }}
        run: |
          baseline=()
          if git cat-file -e "$BASE:$MODEL" 2>/dev/null; then  # a new model has no baseline
            git cat-file --filters "$BASE:$MODEL" > baseline.onnx
            baseline=(--baseline baseline.onnx --max-slowdown 5%)
          fi
          status=0
          onnx-eta predict "$MODEL" $FLAGS "${baseline[@]}" --markdown --brief > comment.md || status=$?
          if [ -s comment.md ]; then
            gh pr comment "$NUMBER" --body-file comment.md --edit-last --create-if-none
          fi
          exit $status
