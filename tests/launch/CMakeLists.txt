qat_test(launch_test SOURCES cores_test.cpp roster_test.cpp topology_test.cpp PRIVATE qat_launch)
