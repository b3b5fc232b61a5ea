qat_proto_library(qat_events_proto events.proto)

qat_library(qat_report
  SOURCES append_file.cpp chart.cpp console.cpp diagnosis.cpp event_file.cpp html.cpp metrics.cpp
          metrics_log.cpp report_page.cpp
  PUBLIC qat_base
  PRIVATE nlohmann_json::nlohmann_json qat_events_proto)
