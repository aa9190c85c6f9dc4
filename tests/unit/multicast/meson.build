unit_tests += {'multicast': [files('proxy_test.cpp'), [lib]]}
