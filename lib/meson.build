lib_dependencies = [fmt, dependency('libisal', include_type: 'system')]

lib = declare_dependency(
  link_with: static_library('isthmus',
    files(
      'base/text.cpp',
      'ib/crc32.cpp',
      'ib/gid_table.cpp',
      'ib/icrc.cpp',
      'ib/types.cpp',
      'ipoib/mgid.cpp',
      'net/address.cpp',
      'net/link_address.cpp',
      'roce/group_address.cpp',
    ),
    include_directories: includes,
    dependencies: lib_dependencies,
    install: true),
  include_directories: includes,
  dependencies: lib_dependencies)
