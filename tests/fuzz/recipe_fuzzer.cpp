#include "core/recipe/recipe_file.h"
#include "tests/fuzz/harness.h"

void qat::testing::fuzz(std::string_view bytes) { parse_recipe(bytes, "r.yaml"); }
