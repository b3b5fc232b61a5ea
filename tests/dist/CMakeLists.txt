qat_executable(rank_program TORCH SOURCES rank_program.cpp PRIVATE qat_dist)

qat_library(rank_program_run SOURCES run.cpp PUBLIC qat_launch)
target_compile_definitions(rank_program_run PRIVATE RANK_PROGRAM="$<TARGET_FILE:rank_program>")
add_dependencies(rank_program_run rank_program)

qat_test(dist_test UNITY SOURCES launch_test.cpp nccl_log_test.cpp PRIVATE qat_nccl_log rank_program_run)
qat_test(dist_secret_test UNITY SOURCES gate_test.cpp secret_test.cpp PRIVATE rank_program_run)
# Apart, since it mostly waits for time-outs and can run beside other tests.
qat_test(dist_failure_test SOURCES failure_test.cpp PRIVATE rank_program_run)
