add_library(qat_dist INTERFACE)
