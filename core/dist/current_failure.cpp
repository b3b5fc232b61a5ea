#include "core/dist/current_failure.h"

#include <c10/util/Exception.h>

#include "core/base/error.h"

namespace qat {

Failure current_failure() {
  try {
    throw;
  } catch (const InputError& error) {
    return {kExitBadInput, error.what()};
  } catch (const c10::Error& error) {
    return {kExitFailure, error.what_without_backtrace()};
  } catch (const std::bad_alloc&) {
    return {kExitFailure, "out of memory"};
  } catch (const std::exception& error) {
    return {kExitFailure, error.what()};
  } catch (...) {
    return {kExitFailure, "an unknown exception"};
  }
}

}  // namespace qat
