qat_library(qat_launch UNITY
  SOURCES activity.cpp cgroup.cpp cores.cpp rank_names.cpp roster.cpp slurm.cpp sockets.cpp
          stop_signal.cpp topology.cpp
  PUBLIC qat_base)

# Ranks that talk to each other need OpenSSL and nlohmann_json, which a bare GPU host may lack.
if(NOT QAT_CORE_ONLY)
  target_sources(qat_launch PRIVATE channel.cpp coordinator.cpp ending.cpp gate.cpp rank_process.cpp
                                    secret.cpp supervisor.cpp watchdog.cpp)
  target_link_libraries(qat_launch PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)
endif()
