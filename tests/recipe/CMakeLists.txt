qat_test(recipe_test UNITY
  SOURCES default_training_test.cpp errors_test.cpp extension_test.cpp overrides_test.cpp reader_test.cpp writer_test.cpp
  PRIVATE qat_recipe)
