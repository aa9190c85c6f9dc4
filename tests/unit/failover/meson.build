unit_tests += {'failover': [files('advertisement_test.cpp', 'config_test.cpp', 'election_test.cpp'), [config]]}
