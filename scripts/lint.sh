# shellcheck shell=bash
# Runs the formatters and linters. Source it after build.sh.

: "${root:?}" "${environments:?}"
readonly linters=$environments/peers/bin

# Sorts the given files and folders, or else all tracked files, into lists by language.
select_files() {
  local path file files=()
  cpp_files=() python_files=() typed_files=() shell_files=()
  git -C "$root" rev-parse --git-dir >/dev/null || fail "linting takes a git checkout"
  for path in "${@:-$root}"; do
    [[ -e $path ]] || fail "$path does not exist"
    path=$(realpath --relative-to="$root" -- "$path")
    if [[ -d $root/$path ]]; then
      while IFS= read -rd '' file; do files+=("$file"); done < <(git -C "$root" ls-files -z "$path")
    else
      files+=("$path")
    fi
  done
  cd "$root" || return
  for file in "${files[@]}"; do
    [[ -f $file ]] || continue
    case $file in
      *.cpp | *.h | *.cu | *.cuh) cpp_files+=("$file") ;;
      tests/*.py) python_files+=("$file") ;;
      *.py) python_files+=("$file") typed_files+=("$file") ;;
      *.sh) shell_files+=("$file") ;;
      *) if head -c 32 "$file" | grep -qaE '^#!.*[ /](ba)?sh$'; then shell_files+=("$file"); fi ;;
    esac
  done
}

run_clang_tidy() {
  local jobs databases=(--build "$root/build")
  jobs=$(job_count) || return
  if [[ -f build-cuda/compile_commands.json ]]; then databases+=(--build "$root/build-cuda"); fi
  "$linters/python" scripts/tidy.py --clang-tidy "$linters/clang-tidy" --jobs "$jobs" \
    "${databases[@]}" "$@"
}

lint() {
  local failed=()
  select_files "$@"
  ensure_environment peers
  if ((${#shell_files[@]})); then
    "$linters/shellcheck" --external-sources "${shell_files[@]}" || failed+=(shellcheck)
  fi
  if ((${#python_files[@]})); then
    "$linters/ruff" check --quiet "${python_files[@]}" || failed+=(ruff-check)
    "$linters/ruff" format --quiet --diff "${python_files[@]}" || failed+=(ruff-format)
  fi
  if ((${#typed_files[@]})); then
    "$linters/python" -m mypy --strict "${typed_files[@]}" || failed+=(mypy)
  fi
  if ((${#cpp_files[@]})); then
    "$linters/clang-format" --dry-run --Werror "${cpp_files[@]}" || failed+=(clang-format)
    "$linters/python" scripts/layers.py "${cpp_files[@]}" || failed+=(layers)
    ensure_environment cpu
    [[ -f build/compile_commands.json ]] || configure cpu
    # Brings the compile database up to date, and generates the headers that sources include.
    build_targets cpu qat_generated_headers
    run_clang_tidy "${cpp_files[@]}" || failed+=(clang-tidy)
  fi
  if ((${#failed[@]})); then fail "these found problems: ${failed[*]}"; fi
  say "lint found nothing"
}

format() {
  select_files "$@"
  ensure_environment peers
  if ((${#cpp_files[@]})); then "$linters/clang-format" -i "${cpp_files[@]}"; fi
  if ((${#python_files[@]})); then
    "$linters/ruff" check --quiet --select I --fix "${python_files[@]}"
    "$linters/ruff" format --quiet "${python_files[@]}"
  fi
}
