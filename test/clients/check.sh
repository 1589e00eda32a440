#!/usr/bin/env bash
# Checks the format of the Go and Rust programs, and vets the Go one that the tests run. javac lints the Java one as it builds it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

unformatted=$(gofmt -d controller-runtime measured || true)
[[ -z $unformatted ]] || { echo "$unformatted" && exit 1; }

# `go vet` would spend minutes on analysing every dependency, so its tool is given just our package, in the form of
# unitchecker.Config. The flags are those of recipes.ts, so that the packages it compiled are reused.
unit=$(mktemp --suffix=.cfg)
trap 'rm -f "$unit"' EXIT
go list -C controller-runtime -trimpath '-gcflags=all=-N -l -dwarf=false' -deps -export -json=ImportPath,Export,Dir,GoFiles . |
  node -e '
    const all = JSON.parse(`[${fs.readFileSync(0, "utf8").replaceAll("}\n{", "},{")}]`);
    const { ImportPath, Dir, GoFiles } = all.at(-1);
    const byPath = (field) => Object.fromEntries(all.map((each) => [each.ImportPath, each[field]]));
    const files = { GoFiles: GoFiles.map((file) => path.join(Dir, file)), PackageFile: byPath("Export") };
    console.log(JSON.stringify({ ImportPath, Compiler: "gc", ImportMap: byPath("ImportPath"), VetxOutput: os.devNull, ...files }));
  ' >"$unit"
go tool vet "$unit"

if cargo fmt --version >/dev/null 2>&1; then cargo fmt --check --manifest-path kube-rs/Cargo.toml; fi
