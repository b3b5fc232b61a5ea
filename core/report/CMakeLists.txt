qat_library(qat_report TORCH UNITY
  SOURCES chart.cpp class_sections.cpp comparison.cpp cost_estimator.cpp deviation.cpp html.cpp
          latency.cpp layer_probe.cpp page.cpp remedies.cpp report_page.cpp run_report.cpp
          run_table.cpp side_by_side.cpp
  PUBLIC qat_run
  PRIVATE absl::strings)
