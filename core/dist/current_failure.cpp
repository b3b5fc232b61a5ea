#include "core/dist/current_failure.h"

#include <c10/util/Exception.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"

namespace qat {
namespace {

// Libraries break their messages into lines.
Failure in_one_line(std::string_view message) {
  std::string line(trim(message));
  std::ranges::replace(line, '\n', ' ');
  return {kExitFailure, line};
}

}  // namespace

Failure current_failure() {
  try {
    throw;
  } catch (const InputError& error) {
    return {kExitBadInput, error.what()};
  } catch (const c10::Error& error) {
    return in_one_line(error.what_without_backtrace());
  } catch (const std::bad_alloc&) {
    return {kExitFailure, "out of memory"};
  } catch (const std::exception& error) {
    return in_one_line(error.what());
  } catch (...) {
    return {kExitFailure, "an unknown exception"};
  }
}

}  // namespace qat
