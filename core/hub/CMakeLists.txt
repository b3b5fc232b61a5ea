qat_library(qat_hub UNITY
  SOURCES blob.cpp cache.cpp client.cpp http.cpp model_config.cpp pretrained.cpp progress.cpp
          reference.cpp settings.cpp transformers_config.cpp url.cpp
  PUBLIC qat_recipe
  PRIVATE CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::Crypto qat_models)
