name: Release binaries
on:
  release:
    types: [published]
permissions:
  contents: write
jobs:
  build:
    strategy:
      matrix:
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --locked --release
      - name: Upload
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          archive="aidlc-$GITHUB_REF_NAME-$(uname -s)-$(uname -m).tar.gz"
          tar -czf "$archive" LICENSE-APACHE LICENSE-MIT -C target/release aidlc
          gh release upload "$GITHUB_REF_NAME" "$archive"
