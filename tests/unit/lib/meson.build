unit_tests += {'lib': [
  files(
    'cm_machine_test.cpp',
    'cm_messages_test.cpp',
    'cm_simulation_test.cpp',
    'connected_mode_test.cpp',
    'gid_table_test.cpp',
    'kernel_gids_test.cpp',
    'memberships_exploration_test.cpp',
    'multicast_test.cpp',
    'neighbor_cache_test.cpp',
    'packets_test.cpp',
    'peering_exploration_test.cpp',
    'reliable_test.cpp',
    'sa_test.cpp',
    'transport_test.cpp',
  ),
  [lib]]}
