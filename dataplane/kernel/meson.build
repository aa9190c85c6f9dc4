# Each is compiled alone: Linux's network headers clash with the C library's, and the tests replace netlink.cpp.
kernel_dependencies = [lib, dependency('libmnl', include_type: 'system')]

kernel = declare_dependency(
  link_with: static_library('kernel',
    files(
      'netlink.cpp',
      'pci_devices.cpp',
      'route_feed.cpp',
      'shared_port.cpp',
      'sysfs.cpp',
      'tun.cpp',
      'unix_sockets.cpp',
    ),
    override_options: ['unity=off'],
    dependencies: kernel_dependencies),
  dependencies: kernel_dependencies)
