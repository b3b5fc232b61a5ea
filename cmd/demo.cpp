#include "cmd/commands.h"
#include "cmd/shared_files.h"
#include "core/recipe/recipe_file.h"
#include "data/demo/unpack.h"

namespace qat {

int run_demo(TrainArguments arguments) {
  arguments.recipe = shared_folder() / "configs" / "demo.yaml";
  // Without the overrides, which may name a folder of the user's own.
  unpack_demo(shared_folder() / "demo", load_recipe(arguments.recipe).data.root);
  return run_train(arguments);
}

}  // namespace qat
