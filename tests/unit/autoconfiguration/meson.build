unit_tests += {'autoconfiguration': [files('advertiser_test.cpp', 'dhcp_test.cpp', 'settings_test.cpp'), [config]]}
