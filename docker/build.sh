#!/usr/bin/env bash
# usage: docker/build.sh cpu|cuda|cuda12 IMAGE_ROOT
# The build stage's last step: builds, then moves what the runtime stage needs to IMAGE_ROOT.
# It takes the environment apart, so it is not for a working checkout.
set -euo pipefail

root=$(dirname "$(dirname "$(realpath "$0")")")
# shellcheck source=scripts/environment.sh
source "$root/scripts/environment.sh"
# shellcheck source=scripts/build.sh
source "$root/scripts/build.sh"

[[ $# == 2 && $root == /opt/qat-train ]] || fail "this is a step of docker/*.Dockerfile"
readonly flavor=$1 image=$2$root prefix=$environments/$1
programs=$(build_folder "$flavor")

strip_environment() {
  local tools
  if [[ $flavor == cuda* ]]; then
    tools=$(read_specs toolchain "$flavor-toolchain")
  else
    tools=$(read_specs toolchain)
  fi
  mapfile -t tools < <(cut -d= -f1 <<<"$tools")
  package_manager remove --yes --quiet --prefix "$prefix" "${tools[@]}"
  # OpenCV's package depends on these for windows, video and inference, which are not linked.
  local unused='^(ffmpeg|intel-media-driver|libopenvino.*|libpython|numpy|pip|python|qt6-main)$'
  mapfile -t tools < <(find "$prefix/conda-meta" -name '*.json' -printf '%f\n' |
    sed -E 's/(-[^-]+){2}$//' | grep -E "$unused")
  package_manager remove --yes --quiet --force --prefix "$prefix" "${tools[@]}"
  rm -rf "$prefix/include" "$prefix"/share/{doc,info,man}
  find "$prefix" -name '*.a' -delete
}

check_stripped() {
  local program
  if find "$prefix" -name 'cc1*' -o -name nvcc | grep .; then
    fail "a compiler is left in the environment"
  fi
  for program in "$programs/qat-train" "$prefix"/bin/{mpirun,prterun}; do
    if ldd "$program" | grep 'not found'; then fail "$program lacks a library"; fi
  done
}

QAT_CMAKE_ARGS=-DQAT_TESTS=OFF "$root/run" build "--${flavor/%cuda/cuda13}"

mkdir -p "$image/bin" "$image/runs" "$(dirname "$2$prefix")"
"$programs/qat-unpack-demo" "$root/data/demo" "$image/demo-data"
cp "$root/data/demo/README.md" "$image/demo-data"
cp -r "$root/configs" "$root/LICENSE" "$image"
cp "$programs/qat-train" "$image/bin"
mkdir -p "$image/share/qat-train"
cp -r "$root/data/demo" "$image/share/qat-train"
ln -s ../../configs "$image/share/qat-train"
ln -s "$prefix/bin/mpirun" "$image/bin"
# The demo recipe looks in runs/, but the images stay outside it, where no mount hides them.
ln -s ../demo-data "$image/runs/demo-data"

strip_environment
check_stripped
# The program finds its libraries by this path, so the environment keeps it in the image.
mv "$prefix" "$2$prefix"
chmod -R a+rX "$image"
chmod 1777 "$image/runs"
