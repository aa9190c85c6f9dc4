decode_dependencies = [lib, json, dependency('libpcap', include_type: 'system')]

decode = declare_dependency(
  link_with: static_library('decode',
    files(
      'capture_file.cpp',
      'framing.cpp',
      'json.cpp',
      'link.cpp',
      'payload.cpp',
      'tally.cpp',
      'text.cpp',
      'transport.cpp',
    ),
    dependencies: decode_dependencies),
  dependencies: decode_dependencies)
