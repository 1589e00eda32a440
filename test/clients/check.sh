#!/usr/bin/env bash
# Checks the format of the Go and Rust programs, and vets the Go one. javac lints the Java one as it builds it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

unformatted=$(gofmt -d controller-runtime || true)
[[ -z $unformatted ]] || { echo "$unformatted" && exit 1; }
# The flags of recipes.ts, so that the packages it compiled are reused.
go vet -C controller-runtime -trimpath '-gcflags=all=-N -l -dwarf=false' .

if cargo fmt --version >/dev/null 2>&1; then cargo fmt --check --manifest-path kube-rs/Cargo.toml; fi
