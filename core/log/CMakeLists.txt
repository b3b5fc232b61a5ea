qat_proto_library(qat_events_proto events.proto)

qat_library(qat_log UNITY
  SOURCES append_file.cpp console.cpp diagnosis.cpp event_file.cpp metrics.cpp metrics_log.cpp
          score.cpp verdict.cpp
  PUBLIC qat_base
  PRIVATE absl::crc32c nlohmann_json::nlohmann_json qat_events_proto)
qat_prefer_own_protobuf(qat_log)
