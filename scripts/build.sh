# shellcheck shell=bash
# Configures and builds. Source it after environment.sh. A flavor is cpu, cuda (13) or cuda12.

: "${root:?}" "${environments:?}"
readonly bytes_per_job=$((2 << 30))

# Prints a version for each GPU, or nothing if the driver cannot say.
ask_driver() {
  has nvidia-smi || return 0
  nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null | grep -E '^[0-9]+\.[0-9.]+$' || true
}

# CUDA 13, unless the driver or a GPU needs 12.
cuda_flavor() {
  local driver capabilities usable
  local remedy="Pass --cpu, or --cuda12 or --cuda13 to build for another host"
  driver=$(ask_driver driver_version | sed -n '1s/\..*//p')
  capabilities=$(ask_driver compute_cap | tr -d . | sort -n)
  usable=$(awk '$1 >= 70 { print; exit }' <<<"$capabilities")
  if ((${driver:-580} < 525)); then
    fail "NVIDIA's driver is $driver, and CUDA 12 needs 525 or later. Upgrade it. $remedy"
  fi
  if [[ -n $capabilities && -z $usable ]]; then
    fail "this host's GPUs are older than a V100 (sm_70). $remedy"
  fi
  if ((${driver:-580} < 580 || ${usable:-75} < 75)); then
    say "building for CUDA 12, since CUDA 13 needs driver 580 and sm_75"
    echo cuda12
  elif [[ -z $driver ]] && grep -qsxF "$environments/cuda12" "$root/build-cuda/environment.stamp"; then
    echo cuda12  # As on a login node, where it was chosen by hand.
  else
    echo cuda
  fi
}

# A GPU with a broken driver counts too: the CUDA build then says what is wrong with it.
default_flavor() {
  if compgen -G '/dev/nvidia[0-9]*' >/dev/null ||
    { has nvidia-smi && [[ $(nvidia-smi --list-gpus 2>/dev/null) == *"GPU 0"* ]]; }; then
    cuda_flavor
  else
    echo cpu
  fi
}

build_folder() {
  if [[ $1 == cuda* ]]; then echo "$root/build-cuda"; else echo "$root/build"; fi
}

# One job a core, unless memory (the host's or the container's) runs out first.
job_count() {
  local bytes file limit jobs
  if [[ -n ${QAT_JOBS:-} ]]; then
    [[ $QAT_JOBS =~ ^[1-9][0-9]*$ ]] || fail "QAT_JOBS is $QAT_JOBS, but must be a positive number"
    echo "$QAT_JOBS"
    return
  fi
  bytes=$(($(sed -nE 's/^MemAvailable: *([0-9]+).*/\1/p' /proc/meminfo) * 1024))
  for file in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
    [[ -r $file ]] || continue
    limit=$(<"$file")
    if [[ $limit =~ ^[0-9]+$ ]] && ((limit < bytes)); then bytes=$limit; fi
  done
  # nproc would obey these, but they are meant for training.
  jobs=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  if ((bytes / bytes_per_job < jobs)); then jobs=$((bytes / bytes_per_job)); fi
  echo $((jobs > 0 ? jobs : 1))
}

# Runs a command with a flavor's tools, and without the flags of whichever environment is active.
with_toolchain() {
  local prefix=$environments/$1
  shift
  env -u CFLAGS -u CPPFLAGS -u CXXFLAGS -u LDFLAGS -u CONDA_PREFIX -u CMAKE_PREFIX_PATH \
    -u NVCC_PREPEND_FLAGS -u LD_LIBRARY_PATH PATH="$prefix/bin:$PATH" "$@"
}

cmake_arguments() {
  local prefix=$environments/$1 extra
  local tools=$prefix/bin/x86_64-conda-linux-gnu
  # base_dir and compiler_check let checkouts share results; the sloppiness admits the
  # precompiled header; depend_mode spares each miss a run of the preprocessor.
  local ccache="$prefix/bin/ccache;base_dir=$root;compiler_check=%compiler% --version"
  ccache+=";sloppiness=pch_defines,time_macros;depend_mode=true"
  printf '%s\n' -GNinja \
    "-DCMAKE_PREFIX_PATH=$prefix" \
    "-DQAT_BUNDLE_FROM=$prefix" \
    "-DCMAKE_C_COMPILER=$tools-gcc" \
    "-DCMAKE_CXX_COMPILER=$tools-g++" \
    "-DCMAKE_CXX_COMPILER_LAUNCHER=$ccache" \
    "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG"
  if [[ $1 == cuda* ]]; then
    printf '%s\n' -DQAT_CUDA=ON \
      "-DCMAKE_CUDA_ARCHITECTURES=${QAT_CUDA_ARCHITECTURES:-}" \
      "-DCMAKE_CUDA_COMPILER=$prefix/bin/nvcc" \
      "-DCMAKE_CUDA_COMPILER_LAUNCHER=$ccache" \
      "-DCMAKE_CUDA_FLAGS_RELEASE=-O2 -DNDEBUG" \
      "-DCMAKE_CUDA_HOST_COMPILER=$tools-g++"
  fi
  read -ra extra <<<"${QAT_CMAKE_ARGS:-}"
  if ((${#extra[@]})); then printf '%s\n' "${extra[@]}"; fi
}

configure() {
  local flavor=$1 folder arguments
  folder=$(build_folder "$flavor")
  ensure_environment "$flavor"
  # Packages keep their files' dates, so Ninja would not notice that the libraries changed.
  if [[ -f $folder/environment.stamp &&
    $(<"$folder/environment.stamp") != "$(environment_stamp "$flavor")" ]]; then
    say "$folder was built in another environment, so it starts afresh"
    find "$folder" -mindepth 1 -maxdepth 1 ! -name '*.tar.gz*' -exec rm -rf {} +
  fi
  if [[ -f $folder/build.ninja && -f $folder/arguments.stamp &&
    $(<"$folder/arguments.stamp") == "$(cmake_arguments "$flavor")" ]]; then
    return
  fi
  mkdir -p "$folder"
  rm -f "$folder/arguments.stamp"
  environment_stamp "$flavor" >"$folder/environment.stamp"
  mapfile -t arguments < <(cmake_arguments "$flavor")
  with_toolchain "$flavor" cmake --fresh -S "$root" -B "$folder" "${arguments[@]}" >&2
  cmake_arguments "$flavor" >"$folder/arguments.stamp"
}

# Marks a configured folder as a developer's. It stays so, since each change rebuilds everything.
make_warnings_errors() {
  local folder
  folder=$(build_folder "$1")
  if [[ ${QAT_CMAKE_ARGS:-} == *QAT_WERROR* ]]; then return; fi
  grep -qx 'QAT_WERROR:BOOL=ON' "$folder/CMakeCache.txt" ||
    with_toolchain "$1" cmake -DQAT_WERROR=ON "$folder" >&2
}

# build_targets FLAVOR TARGET..., in a folder that is configured
build_targets() {
  local flavor=$1 jobs
  shift
  jobs=$(job_count)
  with_toolchain "$flavor" cmake --build "$(build_folder "$flavor")" --parallel "$jobs" \
    --target "$@" >&2
}
