qat_test(launch_test UNITY
  SOURCES channel_test.cpp cores_test.cpp roster_test.cpp topology_test.cpp PRIVATE qat_launch)
