# Whole gateways in virtual time, for the simulation and the fuzzers. It is linked whole, as it takes the place of parts
# of DPDK, libevent and the C library.
virtual = declare_dependency(
  link_whole: static_library('virtual',
    files('devices.cpp', 'doorbells.cpp', 'events.cpp', 'frames.cpp', 'machine.cpp', 'memory.cpp', 'subnet_manager.cpp',
      'timeline.cpp'),
    cpp_args: without_coverage,
    dependencies: control,
    build_by_default: false),
  dependencies: control)
