qat_library(qat_ops TORCH UNITY
  SOURCES attention.cpp average_pool.cpp channel_select.cpp class_tokens.cpp concat.cpp conv.cpp
          drop_path.cpp global_average_pool.cpp layer_norm.cpp layer_scale.cpp linear.cpp
          max_pool.cpp multiply.cpp own_convolution.cpp pointwise.cpp positions.cpp prelu.cpp
          product.cpp response_norm.cpp token_linear.cpp token_select.cpp windows.cpp
  PUBLIC qat_state)
