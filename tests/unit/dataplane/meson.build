unit_tests += {'dataplane': [
  files(
    'fabric_test.cpp',
    'forwarding_test.cpp',
    'rig.cpp',
    'tables_test.cpp',
  ),
  [dataplane, cpp.find_library('rte_net_ring')]]}
