unit_tests += {'dataplane': [
  files(
    'access_test.cpp',
    'capture_test.cpp',
    'device_test.cpp',
    'fabric_test.cpp',
    'familiar_test.cpp',
    'forwarding_test.cpp',
    'limits_test.cpp',
    'load_meter_test.cpp',
    'reliable_test.cpp',
    'rig.cpp',
    'tables_test.cpp',
    'verbs_connection_test.cpp',
    'verbs_recovery_test.cpp',
    'verbs_test.cpp',
  ) + stand_in_adapter,
  [dataplane, cpp.find_library('rte_net_ring')]]}
