qat_library(qat_ops TORCH UNITY
  SOURCES average_pool.cpp channel_select.cpp concat.cpp conv.cpp global_average_pool.cpp
          layer_norm.cpp linear.cpp max_pool.cpp multiply.cpp own_convolution.cpp pointwise.cpp
          prelu.cpp product.cpp response_norm.cpp windows.cpp
  PUBLIC qat_state)
