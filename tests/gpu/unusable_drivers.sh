#!/usr/bin/env bash
# Runs the CUDA build with stand-ins for NVIDIA's driver. It needs no GPU.
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
# shellcheck source=scripts/environment.sh
source "$root/scripts/environment.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# stand_in VERSION STATUS: a libcuda.so.1 of that CUDA version, whose cuInit returns STATUS.
stand_in() {
  "$environments/cuda/bin/x86_64-conda-linux-gnu-gcc" -shared -fPIC -o libcuda.so.1 -xc - <<END
#include <string.h>
int cuDriverGetVersion(int* version) { *version = $1; return 0; }
int cuInit(unsigned flags) { return $2; }
static int unsupported(void) { return 801; }
int cuGetProcAddress_v2(const char* name, void** found, int version, long flags, int* status) {
  *found = !strcmp(name, "cuDriverGetVersion") ? (void*)cuDriverGetVersion
           : !strcmp(name, "cuGetProcAddress") ? (void*)cuGetProcAddress_v2
           : !strcmp(name, "cuInit")           ? (void*)cuInit
                                               : (void*)unsupported;
  return 0;
}
END
}

# expect CODE TEXT ARGUMENT...
expect() {
  local wanted=$1 text=$2 code=0
  shift 2
  LD_LIBRARY_PATH=$scratch "$root/build-cuda/qat-train" demo --output "$(mktemp -d -p .)" \
    --set 'phases=[{kind: float, steps: 1}]' --set runtime.report_images=0 "$@" >log 2>&1 ||
    code=$?
  if ((code == wanted)) && grep -qF -- "$text" log; then return; fi
  cat log
  fail "wanted exit code $wanted and '$text' with '$*', but the code was $code"
}

unset CUDA_VISIBLE_DEVICES
stand_in 12040 0
expect 2 "driver is too old: it runs CUDA 12.4"
expect 2 "driver is too old" --device auto --nproc 2
expect 2 "driver is too old" --device cuda
expect 0 "on CPU" --device cpu
CUDA_VISIBLE_DEVICES='' expect 0 "on CPU"

stand_in 13000 803
expect 2 "cudaErrorSystemDriverMismatch"
say "each unusable driver stopped the run"
