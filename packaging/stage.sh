#!/usr/bin/env bash
# stage.sh BUILD FOLDER: installs a build into FOLDER with all that it needs but glibc, so that it runs from anywhere.
# `make package` runs it from the root of the repository, with MICROMAMBA set.
set -euo pipefail
shopt -s inherit_errexit
build=$1 root=$2
libraries=$root/lib/hearth licences=$root/share/licenses/hearth
environment=$(realpath .env)

rm -rf "$root"
env -u DESTDIR cmake --install "$build" --prefix "$root" --strip >/dev/null
mkdir -p "$libraries/mpi"

# The libraries of .env/ would look for their configuration and plug-ins in this checkout. These look under /usr.
relocated=$(realpath "$build")/relocated
rm -rf "$relocated"
"$MICROMAMBA" env export --explicit --prefix "$environment" >"$relocated.txt"
"$MICROMAMBA" create --yes --quiet --prefix "$relocated" --relocate-prefix /usr --file "$relocated.txt" >/dev/null

# look_in FOLDER FILES...: has each file take its libraries from FOLDER, which is relative to it.
look_in() { .env-package/bin/patchelf --force-rpath --set-rpath "\$ORIGIN/$1" "${@:2}"; }

mapfile -t plugins < <(find "$root/lib" -maxdepth 1 -type f -name 'libhearth*')
launchers=("$environment"/bin/{mpiexec.hydra,hydra_pmi_proxy})
needed=$(env -u LD_LIBRARY_PATH ldd "$root/bin/hearth" "${plugins[@]}" "${launchers[@]}" | awk '$2 == "=>" { print $3 }')
bundled=()
for path in $needed; do
  [[ $(realpath "$path") == "$environment"/* && ! -e $libraries/${path##*/} ]] || continue
  strip --strip-debug -o "$libraries/${path##*/}" "$relocated/lib/${path##*/}"
  bundled+=("lib/${path##*/}")
done
cp "$relocated/bin/mpiexec.hydra" "$libraries/mpi/mpirun"
cp "$relocated/bin/hydra_pmi_proxy" "$libraries/mpi/"
cp -RP "$relocated/share/terminfo" "$libraries/" # this ncurses cannot read the system's, which is laid out differently
look_in . "$libraries"/*.so*
look_in .. "$libraries"/mpi/*
look_in hearth "${plugins[@]}"
look_in ../lib/hearth "$root/bin/hearth"

# add_licence RECORD: copies the licence of the conda package that RECORD describes, and lists the package.
add_licence() {
  local name source
  IFS=$'\t' read -r name source < <(.env-package/bin/jq -r '[.name, .link.source] | @tsv' "$1")
  case $name in
  libgcc | libstdcxx) install -Dt "$licences/$name" "$relocated/share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION" \
    "$(.env-package/bin/jq -r .link.source "$relocated"/conda-meta/binutils_impl_*)/info/licenses/COPYING3" -m 644 ;;
  *) cp -R "$source/info/licenses" "$licences/$name" ;;
  esac
  .env-package/bin/jq -r '[.name, .version, .license, .url] | @tsv' "$1" >>"$licences/packages.tsv"
}

compiled_in=(include/httplib.h include/nlohmann/json.hpp)
records=$(printf '"%s"\n' "${bundled[@]}" "${compiled_in[@]}" | grep -lF -f /dev/stdin -- "$relocated"/conda-meta/*.json)
for record in $records; do add_licence "$record"; done
if grep -q '^HEARTH_CUDA:.*=ON' "$build/CMakeCache.txt"; then add_licence .env-cuda/conda-meta/cuda-cudart-static-[0-9]*; fi
install -Dm 644 packaging/highlight.js.txt "$licences/highlight.js/LICENSE"
rm -rf "$relocated" "$relocated.txt"

mkdir -p "$root"/share/{bash-completion/completions,fish/vendor_completions.d,zsh/site-functions}
"$root/bin/hearth" completions bash >"$root/share/bash-completion/completions/hearth"
"$root/bin/hearth" completions fish >"$root/share/fish/vendor_completions.d/hearth.fish"
# zsh reads this file at the first completion, and expects it to do that one.
{
  echo '#compdef hearth'
  "$root/bin/hearth" completions zsh
  echo '_hearth "$@"'
} >"$root/share/zsh/site-functions/_hearth"
install -Dm 644 -t "$root/share/doc/hearth" README.md CHANGELOG.md
cp -R docs "$root/share/doc/hearth/"
