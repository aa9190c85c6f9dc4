capture_dependencies = [dataplane, dependency('libpcap', include_type: 'system')]

capture = declare_dependency(
  link_with: static_library('capture',
    files('clock.cpp', 'expression.cpp', 'output.cpp', 'pcapng.cpp', 'recording.cpp'),
    dependencies: capture_dependencies),
  dependencies: capture_dependencies)
