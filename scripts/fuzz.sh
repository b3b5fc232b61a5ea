# shellcheck shell=bash
# Builds and runs the libFuzzer harnesses in tests/fuzz. Source it after build.sh.

: "${root:?}" "${environments:?}"
readonly fuzz_folder=$root/build-fuzz
readonly short_fuzz_inputs=10000

# The peers environment's clang, with the headers, libraries and linker of the cpu environment.
fuzz_cmake_arguments() {
  local prefix=$environments/cpu clang=$environments/peers/bin/clang triple=x86_64-conda-linux-gnu
  local toolchain="--target=$triple --gcc-toolchain=$prefix --sysroot=$prefix/$triple/sysroot"
  # Without NDEBUG_SANITIZER, Abseil's tables would get another layout than protobuf's library has.
  local checks="-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
  checks+=" -D_GLIBCXX_ASSERTIONS -DNDEBUG_SANITIZER"
  cmake_arguments cpu
  printf '%s\n' -DQAT_FUZZ=ON -DQAT_WERROR=OFF \
    "-DCMAKE_C_COMPILER=$clang-22" "-DCMAKE_C_FLAGS=$toolchain" \
    "-DCMAKE_CXX_COMPILER=$clang++-22" "-DCMAKE_CXX_FLAGS=$toolchain" \
    "-DCMAKE_CXX_FLAGS_RELEASE=-O1 -gline-tables-only -DNDEBUG $checks" \
    "-DCMAKE_EXE_LINKER_FLAGS=-L$prefix/lib -Wl,-rpath,$prefix/lib"
}

build_fuzzers() {
  local arguments stamp jobs
  ensure_environment cpu
  ensure_environment peers
  stamp=$(environment_stamp cpu && environment_stamp peers && fuzz_cmake_arguments)
  if [[ ! -f $fuzz_folder/stamp || $(<"$fuzz_folder/stamp") != "$stamp" ]]; then
    rm -rf "$fuzz_folder"
    mapfile -t arguments < <(fuzz_cmake_arguments)
    with_toolchain cpu cmake -S "$root" -B "$fuzz_folder" "${arguments[@]}" >&2
    printf '%s\n' "$stamp" >"$fuzz_folder/stamp"
  fi
  jobs=$(job_count)
  with_toolchain cpu cmake --build "$fuzz_folder" --parallel "$jobs" --target fuzzers >&2
  rm -rf "$fuzz_folder/seeds"
  env -u PYTHONPATH PYTHONNOUSERSITE=1 \
    "$environments/peers/bin/python" "$root/tests/fuzz/seeds.py" "$fuzz_folder/seeds"
}

# run_fuzzer NAME OPTION..., where an option may be a folder in which new inputs are kept
run_fuzzer() {
  local name=$1 log=$fuzz_folder/$1.log dictionary=$root/tests/fuzz/$1.dict
  local options=(-timeout=20 -rss_limit_mb=2048 "-artifact_prefix=$fuzz_folder/$name-")
  shift
  [[ -x $fuzz_folder/fuzz-$name ]] || fail "there is no fuzzer $name in tests/fuzz"
  if [[ -f $dictionary ]]; then options+=("-dict=$dictionary"); fi
  if ! "$fuzz_folder/fuzz-$name" "${options[@]}" "$@" "$fuzz_folder/seeds/$name" >"$log" 2>&1; then
    tail -n 60 "$log" >&2
    fail "fuzz-$name found a fault. To see it again, give $fuzz_folder/fuzz-$name the file named above"
  fi
  say "fuzz-$name found nothing: $(tail -n 1 "$log")"
}

# fuzz [SECONDS [NAME]...]. Without SECONDS, a short run with a fixed seed.
fuzz() {
  local seconds=${1:-} names=("${@:2}") name
  build_fuzzers
  if ((${#names[@]} == 0)); then
    for name in "$root"/tests/fuzz/*_fuzzer.cpp; do names+=("$(basename "$name" _fuzzer.cpp)"); done
  fi
  for name in "${names[@]}"; do
    if [[ -z $seconds ]]; then
      run_fuzzer "$name" -seed=1 "-runs=$short_fuzz_inputs"
    else
      mkdir -p "$fuzz_folder/corpus/$name"
      run_fuzzer "$name" "-max_total_time=$seconds" "$fuzz_folder/corpus/$name"
    fi
  done
}
