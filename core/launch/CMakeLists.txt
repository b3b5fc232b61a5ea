qat_library(qat_launch
  SOURCES activity.cpp channel.cpp cores.cpp ending.cpp rank_names.cpp rank_process.cpp roster.cpp
          slurm.cpp sockets.cpp stop_signal.cpp topology.cpp watchdog.cpp
  PUBLIC qat_base)

# Ranks that join each other need OpenSSL, which a bare GPU host may lack.
if(NOT QAT_CORE_ONLY)
  target_sources(qat_launch PRIVATE coordinator.cpp gate.cpp secret.cpp supervisor.cpp)
  target_link_libraries(qat_launch PRIVATE OpenSSL::Crypto)
endif()
