#include "cmd/commands.h"
#include "cmd/shared_files.h"
#include "core/recipe/recipe_file.h"
#include "data/demo/unpack.h"

namespace qat {

int run_demo(TrainArguments arguments) {
  arguments.recipe = shared_folder() / "configs" / "demo.yaml";
  const std::filesystem::path images = load_recipe(arguments.recipe).data.root;
  // A folder that the user names is the user's to fill.
  if (load_recipe(arguments.recipe, arguments.overrides).data.root == images) {
    unpack_demo(shared_folder() / "demo", images);
  }
  return run_train(arguments);
}

}  // namespace qat
