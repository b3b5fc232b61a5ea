#pragma once

#include "core/launch/messages.h"

namespace qat {

// The exit code and the message for the exception that is being handled.
Failure current_failure();

}  // namespace qat
