# shellcheck shell=bash
# Makes the conda environments. Source it with $root set to the checkout.

: "${root:?}"

# conda's compiler cannot link when its own path has a space or a character special to the shell.
is_plain_path() { [[ $1 == /* && $1 != *[[:space:]\"\'\\\$\`%\;:,\#\&\|\(\)\<\>]* ]]; }

if [[ -n ${QAT_ENV_DIR:-} ]]; then
  environments=${QAT_ENV_DIR%/}
elif is_plain_path "$root"; then
  environments=$root/.env
else
  environments=${XDG_CACHE_HOME:-$HOME/.cache}/qat-train/env-$(sha256sum <<<"$root" | head -c 8)
fi
readonly environments
readonly micromamba_release=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0
readonly micromamba_sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

say() { printf 'run: %s\n' "$*" >&2; }

fail() {
  say "error: $*"
  exit 1
}

has() { type -P "$1" >/dev/null; }

# Prints the package specs in the named files of environments/.
read_specs() {
  local file
  for file; do
    sed -E 's/[[:space:]]*(#.*)?$//; /^$/d' "$root/environments/$file.txt" || return
  done
}

environment_specs() {
  case $1 in
    cpu) read_specs cpu libraries toolchain ;;
    cuda | cuda12) read_specs "$1" libraries toolchain "$1-toolchain" ;;
    *) read_specs "$1" ;;
  esac
}

# Holds the path too, since an environment stops working when it is moved.
environment_stamp() {
  printf '%s\n' "$environments/$1"
  environment_specs "$1"
}

download_micromamba() {
  local target=$1 url=${QAT_MICROMAMBA_URL:-$micromamba_release/micromamba-linux-64} download
  local remedy="Put micromamba, mamba or conda on PATH, or set QAT_MICROMAMBA_URL to a mirror"
  if has curl; then
    download=(curl --fail --location --silent --show-error --retry 3 --output)
  elif has wget; then
    download=(wget --quiet --tries=3 --output-document)
  else
    fail "downloading micromamba takes curl or wget. Install one, or put conda on PATH"
  fi
  say "downloading $url"
  if ! "${download[@]}" "$target.partial" "$url"; then
    rm -f "$target.partial"
    fail "cannot download micromamba. $remedy"
  fi
  if [[ $(sha256sum <"$target.partial") != "$micromamba_sha256  -" ]]; then
    rm -f "$target.partial"
    fail "$url does not have the SHA-256 $micromamba_sha256. $remedy"
  fi
  chmod +x "$target.partial"
  mv "$target.partial" "$target"
}

# Takes the arguments that micromamba, mamba and conda have in common.
package_manager() {
  local program
  # The CUDA build also compiles, and trains on the CPU, where there is no driver.
  local -x CONDA_OVERRIDE_CUDA=13.0
  # What is built here must also run on older systems.
  local -x CONDA_OVERRIDE_GLIBC=2.28
  for program in micromamba mamba conda; do
    if has "$program"; then
      command "$program" "$@"
      return
    fi
  done
  program=$environments/micromamba
  [[ -x $program ]] || download_micromamba "$program"
  MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$environments/mamba} "$program" "$@"
}

environment_is_current() {
  [[ -d $environments/$1/conda-meta && -f $environments/$1.stamp &&
    $(<"$environments/$1.stamp") == "$(environment_stamp "$1")" ]]
}

# On a CPU with AMX, ONNX Runtime 1.24 gets some integer products wrong. The C++ package has no later
# build for CPUs, so it gives the headers, and the Python package the library, which needs no Python.
use_newer_onnx_runtime() {
  local newer=("$1"/lib/python3.??/site-packages/onnxruntime/capi/libonnxruntime.so.1.*) name
  [[ -f ${newer[0]} ]] || fail "$1 has no libonnxruntime from the package onnxruntime"
  rm "$1"/lib/libonnxruntime.so*
  for name in libonnxruntime.so libonnxruntime.so.1; do
    ln --symbolic --relative "${newer[0]}" "$1/lib/$name"
  done
}

# The stamp is empty while the environment is being made, so an interrupted one is made again.
make_environment() {
  local name=$1 prefix=$environments/$1 stamp=$environments/$1.stamp specs wheels options=(--yes)
  if [[ -e $prefix && ! -e $stamp ]]; then
    fail "$prefix was not made by ./run. Remove it, or set QAT_ENV_DIR to another folder"
  fi
  specs=$(environment_specs "$name")
  mapfile -t wheels < <(sed -n 's/^pip://p' <<<"$specs")
  mapfile -t specs < <(sed '/^pip:/d' <<<"$specs")
  say "making the $name environment in $prefix"
  : >"$stamp"
  rm -rf "$prefix"
  # The downloads are large, so a person gets to see their progress.
  [[ -t 2 ]] || options+=(--quiet)
  package_manager create "${options[@]}" --prefix "$prefix" --override-channels \
    --channel conda-forge "${specs[@]}" >&2 || fail "cannot make the $name environment"
  if ((${#wheels[@]})); then
    "$prefix/bin/python" -m pip install --quiet --no-deps --root-user-action=ignore "${wheels[@]}" \
      >&2 || fail "cannot install ${wheels[*]} in the $name environment"
  fi
  if [[ $name == cpu || $name == cuda* ]]; then use_newer_onnx_runtime "$prefix"; fi
  environment_stamp "$name" >"$stamp"
}

ensure_environment() {
  environment_is_current "$1" && return
  if [[ $(uname -sm) != "Linux x86_64" ]]; then
    fail "the pinned packages are for Linux on x86-64. Elsewhere, use cmake with your own libtorch"
  fi
  if ! is_plain_path "$environments"; then
    fail "conda's compiler cannot work in $environments." \
      "Set QAT_ENV_DIR to an absolute path without spaces or special characters"
  fi
  mkdir -p "$environments"
  (
    if has flock && ! flock --nonblock 9; then
      say "waiting for another ./run to make its environment"
      flock 9
    fi
    environment_is_current "$1" || make_environment "$1"
  ) 9>"$environments/lock"
}
