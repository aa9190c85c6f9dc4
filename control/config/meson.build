config_dependencies = [lib, json, dependency('yaml-cpp', include_type: 'system')]

config = declare_dependency(
  link_with: static_library('config',
    files(
      'adapters.cpp',
      'cpus.cpp',
      'faults.cpp',
      'gids.cpp',
      'interfaces.cpp',
      'ipoib.cpp',
      'keys.cpp',
      'load.cpp',
      'names.cpp',
      'neighbors.cpp',
      'ports.cpp',
      'printer.cpp',
      'report.cpp',
      'root.cpp',
      'routes.cpp',
      'scalars.cpp',
      'source.cpp',
      'spelling.cpp',
      'value.cpp',
      'yaml.cpp',
      'yaml_input.cpp',
    ),
    dependencies: config_dependencies),
  dependencies: lib)
