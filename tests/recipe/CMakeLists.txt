qat_test(recipe_test
  SOURCES errors_test.cpp extension_test.cpp overrides_test.cpp reader_test.cpp writer_test.cpp
  PRIVATE qat_recipe)
