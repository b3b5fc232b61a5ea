qat_library(qat_report TORCH UNITY
  SOURCES chart.cpp comparison.cpp cost_estimator.cpp deviation.cpp html.cpp layer_probe.cpp
          remedies.cpp report_page.cpp run_report.cpp
  PUBLIC qat_run)
