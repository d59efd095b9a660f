#!/usr/bin/env bash
# Gathers in BUILD/gpu-check the programs of check.sh with the libraries that they take from .env.
set -euo pipefail
build=$1
bundle=$build/gpu-check
rm -rf "$bundle"
mkdir -p "$bundle/bin" "$bundle/lib"
cp "$(dirname "$0")/check.sh" "$bundle/"
for program in hearth gpu_profile hearth_drafting cuda_test cuda_test_{75,86,90}; do
  strip -o "$bundle/bin/$program" "$build/bin/$program"
done
ldd "$build"/bin/{hearth,cuda_test,gpu_profile} | awk '$3 ~ /\/\.env\// {print $1, $3}' | sort -u -k1,1 |
  while read -r name path; do strip -o "$bundle/lib/$name" "$path"; done
# Packed, since libcurl brings 30 MiB of Unicode tables.
tar -C "$bundle" -czf "$bundle/programs.tar.gz" --remove-files bin lib
du -sh "$bundle"
